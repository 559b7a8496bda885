// Package preflight examines planned jobs before any work is done. It validates their rows,
// estimates their memory and disk, and finds test items in their training data.
//
// It returns its findings as values, and never modifies a plan.
package preflight

import (
	"context"
	"errors"
	"fmt"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
)

// A Result is what the preflight found for one job.
type Result struct {
	Job *plan.Job
	// Err is why the job cannot run: a bad row, say, or [ErrInsufficientMemory].
	Err         error
	Memory      Estimate          // the peak over the job's pending work
	Stages      []StageResult     // one for each stage; zero if it is trained
	ImageLimits map[string]string // the limits in effect, by decoding ID
	Notes       []string
}

// A StageResult is what the preflight found for one stage.
type StageResult struct {
	Recompute       bool // activation checkpointing is requested or needed
	CheckpointBytes float64
}

func newResult(job *plan.Job) Result {
	return Result{Job: job, Stages: make([]StageResult, len(job.Stages)), ImageLimits: map[string]string{}}
}

// NewManifestEntry returns the job's entry, with what the preflight adds to it.
func (r Result) NewManifestEntry() rundir.Run { return r.Job.NewManifestEntry(r.Notes, r.ImageLimits) }

// IsValid reports whether the job can run, at least on a machine with more memory.
func (r Result) IsValid() bool { return r.Err == nil || errors.Is(r.Err, ErrInsufficientMemory) }

// A Checker runs the preflight for one placement.
type Checker struct {
	Collators *collate.Factory
	Placement Placement
	Events    events.Sink

	stages memo.Map[stageMemory]
	evals  memo.Map[evalMemory]
}

// CheckJobs examines the work that runDir lacks, and returns a result for each job. The error
// is for a problem that rejects the whole experiment.
func (c *Checker) CheckJobs(ctx context.Context, jobs []*plan.Job, runDir *rundir.Reader) ([]Result, error) {
	if err := c.probeEncoders(ctx, jobs, runDir); err != nil {
		return nil, err
	}
	budget, err := c.Placement.GetBudget()
	if err != nil {
		return nil, err
	}
	checked := make([]Result, len(jobs))
	for i, job := range jobs {
		result := newResult(job)
		if job.HasLocalModel() {
			result.Err = pipeline.RecoverPanic(func() error { return c.checkJob(ctx, &result, runDir, budget) })
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		checked[i] = result
	}
	return checked, nil
}

// CheckJobsOnRankZero runs [Checker.CheckJobs] on rank 0. The other ranks receive only each
// result's Err and Stages.
func (c *Checker) CheckJobsOnRankZero(ctx context.Context, group *ranks.Group, jobs []*plan.Job, runDir *rundir.Reader) (checked []Result, err error) {
	type message struct {
		Err    string
		Stages []StageResult
	}
	messages, err := ranks.Broadcast(group, func() (messages []message, err error) {
		checked, err = c.CheckJobs(ctx, jobs, runDir)
		for _, result := range checked {
			m := message{Stages: result.Stages}
			if result.Err != nil {
				m.Err = result.Err.Error()
			}
			messages = append(messages, m)
		}
		return messages, err
	})
	if err != nil || group.IsRankZero() {
		return checked, err
	}
	for i, m := range messages {
		checked = append(checked, Result{Job: jobs[i], Stages: m.Stages})
		if m.Err != "" {
			checked[i].Err = errors.New(m.Err)
		}
	}
	return checked, nil
}

// CheckInputs is the part of [Checker.CheckJobs] that the manifest needs, for jobs that will
// run on another machine. It sets only ImageLimits.
func (c *Checker) CheckInputs(ctx context.Context, jobs []*plan.Job, runDir *rundir.Reader) ([]Result, error) {
	budget, err := c.Placement.GetBudget()
	if err != nil {
		return nil, err
	}
	checked := make([]Result, len(jobs))
	for i, job := range jobs {
		checked[i] = newResult(job)
		if !job.HasLocalModel() {
			continue
		}
		if err := c.checkEvals(ctx, &checked[i], runDir, budget); err != nil {
			return nil, fmt.Errorf("%s: %w", job.Name, err)
		}
	}
	return checked, c.probeEncoders(ctx, jobs, runDir)
}

func (c *Checker) checkJob(ctx context.Context, result *Result, runDir *rundir.Reader, budget Budget) error {
	job := result.Job
	if err := data.CheckExclude(ctx, job.Row.Stages); err != nil {
		return err
	}
	if isConstant, err := hasConstantSketches(job.Stages); err != nil {
		return err
	} else if isConstant {
		result.Notes = append(result.Notes, "every training sketch is the same image, so the latent targets are equal for every sample")
	}
	// The weights of builtin:tiny are not memory-mapped, so merely loading it could exhaust memory.
	if size := 4 * float64(job.Source.Summary.ParamCount); job.Source.Dir == config.TinyModel && size > budget.hostBytes {
		result.Memory = Estimate{DeviceBytes: size, subject: "the model", advice: "lower model.width or model.layers"}
		return result.Memory.checkBudget(Budget{hostBytes: budget.hostBytes})
	}
	if err := c.checkEvals(ctx, result, runDir, budget); err != nil {
		return err
	}
	for i, s := range job.Stages {
		if runDir.IsTrained(s.ID) {
			continue
		}
		memory, err := c.measureStage(ctx, job, i, budget)
		if err != nil {
			return err
		}
		recompute := memory.shouldRecompute(s.Settings.Train.Recompute, budget)
		result.Stages[i] = StageResult{Recompute: recompute, CheckpointBytes: memory.checkpoint}
		result.Memory = maxEstimate(result.Memory, memory.summarize(s, recompute, budget))
	}
	return result.Memory.checkBudget(budget)
}

func (c *Checker) checkEvals(ctx context.Context, result *Result, runDir *rundir.Reader, budget Budget) error {
	for _, e := range result.Job.Evals {
		memory, err := c.measureEval(ctx, result.Job, e, budget)
		if err != nil {
			return fmt.Errorf("eval %s: %w", e.Settings.Name, err)
		}
		result.ImageLimits[e.DecodingID] = memory.imageLimits
		if !runDir.IsDecoded(e.DecodingID) {
			result.Memory = maxEstimate(result.Memory, memory.summarize(e, budget))
		}
	}
	return nil
}

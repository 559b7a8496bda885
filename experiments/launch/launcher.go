// Package launch runs planned jobs: in this process, on MPI ranks, or as Slurm jobs.
//
// It finds the work that a run directory lacks, partitions that into tasks that have no
// result in common, and schedules them. Under several ranks, all run the same tasks in the
// same order. Rank 0 alone writes to the run directory, and decides whatever depends on its
// content.
package launch

import (
	"context"
	"fmt"
	"slices"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/config"
	"sketchlab/experiments/eval"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
	"sketchlab/experiments/train"
	"sketchlab/registry"
)

// A Launcher runs one experiment in one run directory.
type Launcher struct {
	Experiment *config.Experiment
	Dir        string

	Planner   *plan.Planner
	Checker   *preflight.Checker
	Overlaps  *preflight.OverlapCounter
	Trainer   *train.Runner
	Evaluator *eval.Runner

	Registry   *registry.Registry
	References *config.References
	Ranks      *ranks.Group
	Events     events.Sink
}

// Run trains and evaluates what the run directory lacks of the variants in only, or of all.
// maxParallel limits the concurrent tasks; 0 means as many as fill the cores. A failed job does
// not stop the others, so there may be both scores and an error, which counts the failures.
func (l *Launcher) Run(ctx context.Context, only []string, maxParallel int) (hasScores bool, err error) {
	jobs, err := l.planOnAllRanks(ctx, l.Experiment, only)
	if err != nil {
		return false, err
	}
	runDir := rundir.Attach(l.Dir)
	checked, err := l.Checker.CheckJobsOnRankZero(ctx, l.Ranks, jobs, &runDir.Reader)
	if err != nil {
		return false, err
	}
	status := newTracker(checked, l.Ranks, l.Events)
	if l.Ranks.IsRankZero() {
		if err := status.admitJobs(&runDir.Reader); err != nil {
			return false, err
		}
		if runDir, err = rundir.Create(l.Dir); err != nil {
			return false, err
		}
		defer runDir.Close()
	}
	if err := l.Ranks.RunOnRankZero(func() error { return claimRunDir(ctx, runDir) }); err != nil {
		return false, err
	}
	tasks, err := l.registerJobs(ctx, runDir, status)
	if err != nil {
		return false, err
	}
	pluginLog, err := runDir.OpenPluginLog()
	if err != nil {
		return false, err
	}
	defer pluginLog.Close()
	stopCopying := l.Registry.CopyLog(l.References.RedactWriter(pluginLog))
	defer stopCopying()
	if err := l.newExecutor(runDir, status).runTasks(ctx, tasks, l.Checker.Placement, maxParallel); err != nil || !l.Ranks.IsRankZero() {
		return false, err
	}
	hasScores = slices.ContainsFunc(jobs, func(job *plan.Job) bool { return status.getError(job) == nil && len(job.Evals) > 0 })
	return hasScores, status.summarizeErrors()
}

func (l *Launcher) newExecutor(runDir *rundir.Writer, status *tracker) *executor {
	return &executor{runDir: runDir, status: status, trainer: l.Trainer, evaluator: l.Evaluator, ranks: l.Ranks, events: l.Events}
}

// planOnAllRanks plans e on every rank, and checks that all plans are equal.
func (l *Launcher) planOnAllRanks(ctx context.Context, e *config.Experiment, only []string) (jobs []*plan.Job, err error) {
	err = l.Ranks.RunRankZeroFirst(func() (err error) {
		jobs, err = l.Planner.PlanJobs(ctx, e, only)
		return err
	})
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, job := range jobs {
		ids = append(ids, job.ListResultIDs()...)
	}
	hashes, err := ranks.AllGather(l.Ranks, identity.Hash(l.Checker.Placement.UsesGPU(), ids))
	if rank := slices.IndexFunc(hashes, func(h string) bool { return h != hashes[0] }); rank >= 0 {
		return nil, fmt.Errorf("ranks 0 and %d differ in their settings, data, model, plugins or kind of device", rank)
	}
	return jobs, err
}

// registerJobs writes the jobs into the manifest, and returns their pending work as tasks.
func (l *Launcher) registerJobs(ctx context.Context, runDir *rundir.Writer, status *tracker) ([]*task, error) {
	if err := l.Ranks.RunOnRankZero(func() error { return l.writeManifest(ctx, runDir, status.checked) }); err != nil {
		return nil, err
	}
	var pending []work
	for _, result := range status.checked {
		if result.Err == nil {
			status.recordError(result.Job, l.Ranks.RunOnAllRanks(func() error {
				w, err := findPendingWork(runDir, result.Job, l.Ranks, l.Events)
				if err == nil {
					pending = append(pending, w)
				}
				return err
			}))
		}
		status.storeFailure(runDir, result.Job)
	}
	return partitionWork(pending), nil
}

func (l *Launcher) writeManifest(ctx context.Context, runDir *rundir.Writer, checked []preflight.Result) error {
	var jobs []*plan.Job
	for _, result := range checked {
		jobs = append(jobs, result.Job)
	}
	if err := l.markStaleEvals(ctx, jobs, runDir.Manifest.Runs); err != nil {
		return err
	}
	redacted := l.References.RedactExperiment(l.Experiment)
	manifest := rundir.Manifest{Name: redacted.Name, Table: redacted.Table, Published: redacted.Published, Versions: plan.ListVersions(jobs)}
	for _, result := range checked {
		overlaps, err := l.Overlaps.CountOverlaps(ctx, result.Job, l.Experiment.Table.ChooseBy)
		if err != nil && result.Err == nil { // a job that has failed already keeps its own error
			return fmt.Errorf("%s: %w", result.Job.Name, err)
		}
		entry := result.NewManifestEntry()
		for i, overlap := range overlaps {
			entry.Evals[i].Overlap = overlap
		}
		manifest.Runs = append(manifest.Runs, entry)
	}
	if err := runDir.WriteManifest(manifest, redacted.FormatResolvedFile(), l.Experiment.ListVariants()); err != nil {
		return err
	}
	return l.Planner.Plugins.SaveToRunDir()
}

// markStaleEvals updates Stale in the stored entries that --only leaves in the manifest. An
// eval is stale unless planning its row now gives the same scoring ID, which covers every
// setting, input, plugin and scorer behind it.
func (l *Launcher) markStaleEvals(ctx context.Context, planned []*plan.Job, stored []rundir.Run) error {
	for _, entry := range stored {
		if slices.ContainsFunc(planned, func(job *plan.Job) bool { return job.Row.Variant == entry.Variant }) {
			continue
		}
		current, err := l.Planner.PlanSeed(ctx, l.Experiment, entry.Name, entry.Seed)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			l.Events.Logf("%s: the stored results count as stale, as the row cannot be planned: %v", entry.Name, err)
		}
		for i, old := range entry.Evals {
			entry.Evals[i].Stale = current == nil || !slices.Contains(current.ListResultIDs(), old.Scoring)
		}
	}
	return nil
}

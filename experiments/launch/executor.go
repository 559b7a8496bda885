package launch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/config"
	"sketchlab/experiments/eval"
	"sketchlab/experiments/events"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
	"sketchlab/experiments/train"
)

// An executor runs tasks in this process.
type executor struct {
	runDir    *rundir.Writer
	status    *tracker
	trainer   *train.Runner
	evaluator *eval.Runner
	ranks     *ranks.Group
	events    events.Sink
}

// runTasks runs tasks concurrently, as far as the slots and the memory allow. If maxParallel is
// set, each task takes one of that many slots. A job's error is recorded, and the rest of that
// job is skipped; the returned error is for an interruption.
//
// Each task's backend has a thread for every core. Idle threads yield, so Go's scheduler divides
// the cores among the tasks, and the last task has them all.
func (x *executor) runTasks(ctx context.Context, tasks []*task, placement preflight.Placement, maxParallel int) error {
	budget, err := placement.GetBudget()
	if err != nil {
		return err
	}
	if maxParallel == 0 && placement.UsesGPU() || x.ranks.Size() > 1 {
		maxParallel = 1
	}
	limit := resources{slots: cmp.Or(maxParallel, getDefaultSlots()), bytes: budget.GetUsableBytes()}
	if limit.slots > 1 && len(tasks) > 1 { // otherwise each task would start its own copy of the encoder
		x.warmCache(ctx, tasks, hasLargeEncoder)
	}
	estimate := func(t *task) resources {
		needed := resources{slots: 1}
		for _, w := range t.views {
			needed.bytes = max(needed.bytes, x.status.getResult(w.job).Memory.DeviceBytes+pluginBytes)
			if maxParallel == 0 {
				needed.slots = max(needed.slots, estimateSlots(w.job))
			}
		}
		return needed
	}
	scheduleTasks(ctx, tasks, limit, estimate, func(t *task) {
		for _, w := range t.views {
			x.attemptWork(ctx, w.job, len(tasks) > 1, func() error { return x.runWork(ctx, w) })
			if x.status.getError(w.job) != nil {
				x.status.storeFailure(x.runDir, w.job)
			}
		}
	})
	return x.checkInterrupted(ctx)
}

// attemptWork calls run on all ranks unless job has failed, and records its error.
func (x *executor) attemptWork(ctx context.Context, job *plan.Job, logsError bool, run func() error) {
	if x.status.getError(job) != nil || ctx.Err() != nil {
		return
	}
	err := x.ranks.RunOnAllRanks(func() error { return pipeline.RecoverPanic(run) })
	if err == nil || x.checkInterrupted(ctx) != nil {
		return
	}
	x.status.recordError(job, err)
	if logsError {
		x.events.Logf("%s failed: %v", job.Name, err)
	}
}

// checkInterrupted returns an error if any rank has been interrupted. That rank must return
// without another collective call, which is how the others detect it.
func (x *executor) checkInterrupted(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return x.ranks.Barrier()
}

func (x *executor) runWork(ctx context.Context, w work) error {
	for _, i := range w.stages {
		isTrained, err := broadcastFlag(x.ranks, x.runDir.IsTrained(w.job.Stages[i].ID))
		if err != nil {
			return err
		}
		if isTrained {
			x.events.Logf("%s: trained already", w.job.GetStageLabel(i))
			continue
		}
		if err := x.trainer.Train(ctx, x.runDir, w.job, i, x.status.getResult(w.job).Stages[i].Recompute); err != nil {
			return err
		}
	}
	return x.evaluator.Evaluate(ctx, x.runDir, w.job, w.evals)
}

// warmCache computes, before any task starts, the frozen features of the selected jobs.
func (x *executor) warmCache(ctx context.Context, tasks []*task, isSelected func(*plan.Job) bool) {
	warmed := features.WarmSet{}
	for _, t := range tasks {
		if w := t.views[0]; isSelected(w.job) {
			x.attemptWork(ctx, w.job, len(tasks) > 1, func() error { return x.warmWork(ctx, w, warmed) })
		}
	}
}

func (x *executor) warmWork(ctx context.Context, w work, warmed features.WarmSet) error {
	for _, i := range w.stages {
		if x.runDir.IsTrained(w.job.Stages[i].ID) {
			continue
		}
		if err := x.trainer.WarmCache(ctx, w.job, i, warmed); err != nil {
			return err
		}
	}
	for _, e := range w.evals {
		if err := x.evaluator.WarmCache(ctx, x.runDir, w.job, e, warmed); err != nil {
			return fmt.Errorf("eval %s: %w", e.Settings.Name, err)
		}
	}
	return nil
}

// hasLargeEncoder reports whether a job starts a pretrained encoder, whose memory no estimate counts.
func hasLargeEncoder(job *plan.Job) bool {
	encoders := []config.Plugin{job.Source.Metadata.Tower, job.EvalTargets.Encoder.Plugin}
	for _, s := range job.Stages {
		encoders = append(encoders, s.Targets.Encoder.Plugin)
	}
	return slices.ContainsFunc(encoders, func(p config.Plugin) bool { return p.Exists() && p.Options["source"] != config.TinyModel })
}

// Package train runs one stage of a job: its steps, its validation and its snapshots.
//
// Under several ranks, each takes its shard of every batch. Rank 0 alone writes to the run
// directory, and decides whatever depends on that directory's content or on the time.
package train

import (
	"context"

	"sketchlab/engine"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// A Runner trains stages. It is safe for concurrent use on one rank.
type Runner struct {
	Collators *collate.Factory
	Ranks     *ranks.Group
	Events    events.Sink
}

// Train runs a stage of job, from its last snapshot if it has one. The stages before it must
// be trained. recompute enables activation checkpointing.
func (r *Runner) Train(ctx context.Context, runDir *rundir.Writer, job *plan.Job, stageIndex int, recompute bool) error {
	source, err := job.GetSourceAfter(&runDir.Reader, stageIndex)
	if err != nil {
		return err
	}
	stage := job.Stages[stageIndex]
	collator, err := r.Collators.Open(ctx, source, stage, job.Seed)
	if err != nil {
		return err
	}
	defer collator.Close()
	collator.Model.Core.Recompute = recompute
	t := &trainer{
		stage: stage, label: job.GetStageLabel(stageIndex), dir: runDir.TrainingDir(stage.ID),
		model: collator.Model, reader: collator.Reader, sampler: data.NewSampler(stage.Corpus, job.Seed), ranks: r.Ranks, events: r.Events,
	}
	return r.Ranks.RunWithCollective(collator.Model.Core.Backend, func(collective engine.Collective) (err error) {
		optimizer := t.configureOptimizer(collective)
		inputs := objectiveInputs{stage: stage, collator: collator, loader: r.Collators.Models, optimizer: optimizer, ranks: r.Ranks}
		if t.objective, err = objectives[stage.Objective].create(ctx, inputs); err != nil {
			return err
		}
		defer t.objective.Close()
		return r.runTrainer(ctx, runDir, t, collator)
	})
}

func (r *Runner) runTrainer(ctx context.Context, runDir *rundir.Writer, t *trainer, collator *collate.Collator) (err error) {
	if err := t.resumeFromSnapshot(); err != nil {
		return err
	}
	if t.stage.Targets.UsesEncoder() && t.stage.Settings.Loss.Weight > 0 {
		if err := r.Ranks.RunOnRankZero(func() error { return collator.Targets.CheckVariation(ctx, collator.Reader) }); err != nil {
			return err
		}
	}
	if r.Ranks.IsRankZero() {
		if t.log, err = runDir.OpenTrainingLog(t.stage.ID, t.state.Step); err != nil {
			return err
		}
		defer t.log.Close()
	}
	if objectives[t.stage.Objective].usesRowFeatures {
		if err := r.warmRows(ctx, collator, t.stage.Corpus.Train, t.sampler.ListRemainingRows(t.state.Step), t.label+": features"); err != nil {
			return err
		}
	}
	progress := r.Events.Start(t.label+": training", int64(t.stage.Corpus.StepCount()))
	defer progress.Done()
	progress.Set(int64(t.state.Step), "")
	if err := t.runUntilInterrupted(ctx, progress); err != nil {
		return err
	}
	if err := r.Collators.SkipLog.AllGather(r.Ranks); err != nil {
		return err
	}
	if err := t.gatherSkippedRows(); err != nil {
		return err
	}
	return r.Ranks.RunOnRankZero(t.storeResult)
}

// WarmCache computes the frozen features of a stage's data, unless warmed lists them. It needs
// no earlier stage's result, since no stage trains a tower or an encoder.
func (r *Runner) WarmCache(ctx context.Context, job *plan.Job, stageIndex int, warmed features.WarmSet) error {
	stage := job.Stages[stageIndex]
	if !objectives[stage.Objective].usesRowFeatures {
		return nil
	}
	collator, err := r.Collators.Open(ctx, job.Source, stage, job.Seed)
	if err != nil {
		return err
	}
	defer collator.Close()
	var targets features.Source
	if collator.Targets != nil {
		targets = collator.Targets.Source
	}
	warmOnce := func(samples dataset.Samples, rows []int, what string) error {
		if !warmed.Add(identity.Hash(samples.Fingerprint(), rows, collator.Model.Core.GeneratesImages()), collator.Vision, targets) {
			return nil
		}
		return r.warmRows(ctx, collator, samples, rows, job.GetStageLabel(stageIndex)+": "+what)
	}
	corpus := stage.Corpus
	if err := warmOnce(corpus.Train, data.NewSampler(corpus, job.Seed).ListRemainingRows(0), "features"); err != nil || corpus.Validation == nil {
		return err
	}
	return warmOnce(corpus.Validation, data.ListIndices(0, corpus.Validation.Len()), "validation features")
}

// warmRows has each rank cache the features of its shard of rows.
func (r *Runner) warmRows(ctx context.Context, collator *collate.Collator, samples dataset.Samples, rows []int, label string) error {
	progress := r.Events.Start(label, int64(len(rows)))
	defer progress.Done()
	var doneCount int64
	progress.Set(doneCount, "")
	shard := r.Ranks.Shard(len(rows))
	err := pipeline.GatherStream(ctx, r.Ranks, func(ctx context.Context, send func(int) error) error {
		return collator.WarmCache(ctx, samples, rows[shard.Start:shard.End], send)
	}, func(rowCount int) error {
		doneCount += int64(rowCount)
		progress.Set(doneCount, "")
		return nil
	})
	if err != nil || r.Ranks.Size() == 1 {
		return err
	}
	return r.Collators.Features.Refresh()
}

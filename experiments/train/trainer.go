package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/tables"
)

// A trainer is the state of one stage while it runs.
type trainer struct {
	stage     plan.Stage
	label     string
	dir       string
	model     *model.Model
	reader    *data.Reader
	sampler   *data.Sampler
	objective objective
	params    []*nn.Param // the trainable ones
	ranks     *ranks.Group
	events    events.Sink
	log       *rundir.TrainingLog // nil except on rank 0
	state     checkpoint.TrainerState

	// Of the last snapshot.
	savedState checkpoint.TrainerState
	savedAt    time.Time
}

// configureOptimizer groups the trainable parameters by learning rate, and sets t.params.
func (t *trainer) configureOptimizer(collective engine.Collective) optim.Config {
	settings := t.stage.Settings.Train
	c := optim.Config{
		Steps: t.stage.Corpus.StepCount(), Warmup: settings.Warmup, Schedule: settings.Schedule,
		WeightDecay: settings.WeightDecay, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, Clip: settings.Clip,
		Ranks: t.ranks, Collective: collective,
	}
	addGroup := func(name string, learningRate float64, params []*nn.Param) {
		if t.stage.TrainsAny(name) {
			c.Groups = append(c.Groups, optim.ParamGroup{Params: params, LearningRate: learningRate})
			t.params = append(t.params, params...)
		}
	}
	addGroup(config.LLM, settings.LearningRate, t.model.ListParams(config.LLM, settings.LoRA))
	for _, name := range []string{config.Connector, config.Projection} {
		addGroup(name, settings.ConnectorLearningRate, t.model.ListParams(name, settings.LoRA))
	}
	if params := t.model.ListProjectorParams(); params != nil {
		addGroup(config.Projector, settings.ProjectorLearningRate, params)
	}
	for _, part := range t.model.Parts {
		addGroup(part.Name, settings.LearningRate, part.Params)
	}
	return c
}

// runUntilInterrupted runs the remaining steps. If any rank is interrupted, it saves a snapshot.
func (t *trainer) runUntilInterrupted(ctx context.Context, progress events.Progress) error {
	err := t.ranks.RunOnAllRanks(func() error { return t.runSteps(ctx, progress) })
	interrupted, gatherErr := ranks.AllGather(t.ranks, ctx.Err() != nil)
	if !slices.Contains(interrupted, true) {
		return cmp.Or(err, gatherErr)
	}
	// A step may have been interrupted after its update, and before it was counted.
	isConsistent := t.objective.Optimizer().StepCount() == t.state.Step
	return errors.Join(err, t.saveSnapshotIf(isConsistent && t.state != t.savedState))
}

func (t *trainer) runSteps(ctx context.Context, progress events.Progress) error {
	t.markSaved()
	if err := t.validateIfDue(ctx); err != nil { // a validation may be what was interrupted
		return err
	}
	prepare := func(ctx context.Context, step int) (stepFunc, error) {
		return t.objective.PrepareStep(ctx, t.sampler.GetRows(step), t.sampler.GetSeeds(step))
	}
	for step, err := range pipeline.Prefetch(ctx, t.state.Step, t.stage.Corpus.StepCount(), prepare) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := t.runStep(step, progress); err != nil {
			return err
		}
		if err := t.validateIfDue(ctx); err != nil {
			return err
		}
		if err := t.saveSnapshotIf(t.isSnapshotDue()); err != nil {
			return err
		}
	}
	return nil
}

// runStep updates the weights once, and logs the metrics.
func (t *trainer) runStep(step stepFunc, progress events.Progress) error {
	metrics, terms, err := step()
	if errors.Is(err, core.ErrEmptyBatch) {
		t.state.Step++
		t.objective.Optimizer().SetStepCount(t.state.Step)
		return nil
	}
	if err != nil {
		return fmt.Errorf("step %d: %w", t.state.Step+1, err)
	}
	t.state.Step++
	progress.Set(int64(t.state.Step), fmt.Sprintf("loss %.4g", metrics.Loss))
	values := map[string]float64{tables.Loss: metrics.Loss, "gradient_norm": metrics.GradNorm, "learning_rate": metrics.LearningRate}
	maps.Copy(values, terms)
	return t.logMetrics(values)
}

func (t *trainer) logMetrics(values map[string]float64) error {
	if t.log == nil {
		return nil
	}
	return t.log.Log(t.state.Step, values)
}

// validateIfDue logs the validation losses, and stores the best weights if validation.keep
// asks for them. Best is by the next-token loss if there is one, since the latent loss also
// falls when the targets collapse.
func (t *trainer) validateIfDue(ctx context.Context) error {
	step := t.state.Step
	settings := t.stage.Settings.Validation
	if t.stage.Corpus.Validation == nil || step == t.state.LastValidatedStep || step%settings.Every != 0 && step != t.stage.Corpus.StepCount() {
		return nil
	}
	losses, err := t.objective.Validate(ctx)
	if err != nil {
		return fmt.Errorf("validation after step %d: %w", step, err)
	}
	t.state.LastValidatedStep = step
	loss, ok := losses[tables.ValidationLoss]
	if !ok {
		loss = losses[ValidationLatentLoss]
	}
	if settings.Keep == "best" && (t.state.BestStep == 0 || loss < t.state.BestLoss) {
		t.state.BestStep, t.state.BestLoss = step, loss
		if err := t.writeCheckpoint(t.getWeightsPath(), nil); err != nil {
			return err
		}
	}
	return t.logMetrics(losses)
}

func (t *trainer) getWeightsPath() string { return filepath.Join(t.dir, checkpoint.WeightsFile) }

// storeResult writes the final weights, unless validation has stored the best, marks the
// stage as trained, and deletes the snapshots beyond train.keep.
func (t *trainer) storeResult() (err error) {
	if t.log.Rows, err = t.summarizeRows(); err != nil {
		return err
	}
	if t.state.BestStep == 0 {
		if err := t.writeCheckpoint(t.getWeightsPath(), nil); err != nil {
			return err
		}
	}
	if err := t.log.Finish(cmp.Or(t.state.BestStep, t.state.Step)); err != nil {
		return err
	}
	return checkpoint.PruneSnapshots(t.dir, int(t.stage.Settings.Train.Keep))
}

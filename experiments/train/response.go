package train

import (
	"context"
	"errors"

	"sketchlab/core"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/internal/dataset"
	"sketchlab/plugins"
	"sketchlab/tables"
)

// ValidationLatentLoss is the metric name of the latent loss on the validation data.
const ValidationLatentLoss = "validation_latent_loss"

// A responseObjective trains on whole conversations, as the decoder lays them out.
type responseObjective struct {
	collator  *collate.Collator
	trainer   *core.Trainer
	ranks     *ranks.Group
	execution config.ExecutionOptions
	stopLoss  func()
	// isBackboneFrozen says that only parts train, so the text loss is constant.
	isBackboneFrozen bool
}

func newResponseObjective(ctx context.Context, in objectiveInputs) (objective, error) {
	m := in.collator.Model
	settings := in.stage.Settings
	o := &responseObjective{
		collator: in.collator, ranks: in.ranks, execution: settings.Train.ExecutionOptions,
		stopLoss: func() {}, isBackboneFrozen: len(m.Parts) == len(settings.Train.Trains),
	}
	var loss plugins.Loss
	if in.collator.Targets != nil {
		running, err := in.loader.StartLoss(ctx, settings.Loss.Plugin)
		if err != nil {
			return nil, err
		}
		loss = running
		o.stopLoss = running.Close
	}
	trainer, err := core.NewTrainer(m.Core, loss, settings.Loss.Weight, in.optimizer)
	m.Backbone.ReleaseMappedPages()
	if err != nil {
		o.stopLoss()
		return nil, err
	}
	trainer.MeanPerSample = settings.Train.MeanPerSample
	o.trainer = trainer
	return o, nil
}

func (o *responseObjective) Optimizer() *optim.AdamW { return o.trainer.AdamW }

func (o *responseObjective) Close() {
	o.trainer.Close()
	o.stopLoss()
}

// collateShard returns this rank's shard of a batch, as micro-batches.
func (o *responseObjective) collateShard(ctx context.Context, samples dataset.Samples, rows []int, seeds data.SampleSeeds) ([][]plugins.Sequence, error) {
	shard := o.ranks.Shard(len(rows))
	seeds.Offset += shard.Start
	sequences, err := o.collator.CollateRows(ctx, samples, rows[shard.Start:shard.End], seeds)
	return splitMicroBatches(sequences, o.execution), err
}

func (o *responseObjective) PrepareStep(ctx context.Context, rows []int, seeds data.SampleSeeds) (stepFunc, error) {
	microBatches, err := o.collateShard(ctx, o.collator.Reader.Corpus.Train, rows, seeds)
	if err != nil {
		return nil, err
	}
	return func() (core.StepMetrics, map[string]float64, error) {
		metrics, err := o.trainer.Step(microBatches)
		terms := map[string]float64{}
		if metrics.SupervisedCount > 0 {
			terms[tables.TextLoss] = metrics.TextLoss
		}
		if metrics.LatentCount > 0 {
			terms[tables.LatentLoss] = metrics.LatentLoss
			terms[tables.TargetSpread] = metrics.TargetSpread
		}
		return metrics, terms, err
	}, nil
}

// Validate reads one batch at a time, which bounds the features in memory. It omits a text
// loss that is constant.
func (o *responseObjective) Validate(ctx context.Context) (map[string]float64, error) {
	corpus := o.collator.Reader.Corpus
	var textSum, latentSum, tokenCount, latentCount float64
	for start := 0; start < corpus.Validation.Len(); start += corpus.BatchSize {
		rows := data.ListIndices(start, min(start+corpus.BatchSize, corpus.Validation.Len()))
		microBatches, err := o.collateShard(ctx, corpus.Validation, rows, data.SampleSeeds{Offset: start})
		if err != nil {
			return nil, err
		}
		metrics, err := o.trainer.Validate(microBatches)
		if err != nil && !errors.Is(err, core.ErrEmptyBatch) {
			return nil, err
		}
		textSum += metrics.TextLoss * float64(metrics.SupervisedCount)
		tokenCount += float64(metrics.SupervisedCount)
		latentSum += metrics.LatentLoss * float64(metrics.LatentCount)
		latentCount += float64(metrics.LatentCount)
	}
	switch {
	case tokenCount == 0 && latentCount == 0:
		return nil, errors.New("every row was skipped")
	case latentCount == 0:
		return map[string]float64{tables.ValidationLoss: textSum / tokenCount}, nil
	case tokenCount == 0 || o.isBackboneFrozen:
		return map[string]float64{ValidationLatentLoss: latentSum / latentCount}, nil
	}
	return map[string]float64{tables.ValidationLoss: textSum / tokenCount, ValidationLatentLoss: latentSum / latentCount}, nil
}

// splitMicroBatches splits a step's sequences, in order, into the passes whose gradients are
// summed. A sequence is never split, so one may exceed the token budget.
func splitMicroBatches(sequences []plugins.Sequence, options config.ExecutionOptions) (batches [][]plugins.Sequence) {
	var start, tokenCount int
	for i, sequence := range sequences {
		isFull := tokenCount+sequence.Len() > options.MicroBatchTokens
		if options.MicroBatchSize > 0 {
			isFull = i-start == options.MicroBatchSize
		}
		if isFull && i > start {
			batches = append(batches, sequences[start:i])
			start = i
			tokenCount = 0
		}
		tokenCount += sequence.Len()
	}
	if len(sequences) == 0 {
		return nil
	}
	return append(batches, sequences[start:])
}

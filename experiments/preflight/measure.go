package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sketchlab/core"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/internal/backbone"
	"sketchlab/internal/dataset"
	"sketchlab/plugins"
)

// lengthStats summarizes the lengths of some sequences, in tokens.
type lengthStats struct {
	sequenceCount, maxTokens, maxImageTokens int
	total                                    core.BatchShape
	hasSelfFedSpan                           bool
}

func (s *lengthStats) add(sequence plugins.Sequence) {
	tokenCount, latentCount := collate.CountSupervised(sequence)
	s.sequenceCount++
	s.maxTokens = max(s.maxTokens, sequence.Len())
	s.total.Tokens += sequence.Len()
	s.total.SupervisedTokens += tokenCount + latentCount
	for _, segment := range sequence {
		switch segment := segment.(type) {
		case *plugins.Picture:
			s.total.ImageTokens += segment.Len()
			s.maxImageTokens = max(s.maxImageTokens, segment.Len())
		case *plugins.Span:
			s.hasSelfFedSpan = s.hasSelfFedSpan || segment.Feed == plugins.FeedSelf
		}
	}
}

// getMean returns one of the totals, per sequence.
func (s lengthStats) getMean(total int) float64 {
	return float64(total) / float64(max(s.sequenceCount, 1))
}

// estimateBatchTokens returns about the most tokens that batchSize of the sequences have.
func (s lengthStats) estimateBatchTokens(batchSize int) int {
	return s.maxTokens + int(float64(batchSize-1)*s.getMean(s.total.Tokens))
}

// getBatchShape returns a batch of tokenCount tokens, with the mean fractions of each kind.
func (s lengthStats) getBatchShape(tokenCount int) core.BatchShape {
	total := max(s.total.Tokens, 1)
	return core.BatchShape{
		Tokens: tokenCount, ImageTokens: tokenCount * s.total.ImageTokens / total, SupervisedTokens: tokenCount * s.total.SupervisedTokens / total,
	}
}

// measureStage collates every row that a stage will read, without encoding any image, and
// estimates the stage's memory from their lengths.
func (c *Checker) measureStage(ctx context.Context, job *plan.Job, stageIndex int, budget Budget) (stageMemory, error) {
	s := job.Stages[stageIndex]
	isFineTuned := slices.ContainsFunc(job.Stages[:stageIndex], plan.Stage.IsFullFineTune)
	checked := s.Corpus
	if s.HasGeneratedData() {
		checked.SampleCount = min(checked.SampleCount, features.ChunkSize)
	}
	seed := job.Seed
	if s.HasGeneratedData() || s.Corpus.SampleCount >= s.Corpus.Train.Len() { // the seed then makes no difference
		seed = 0
	}
	settings := s.Settings
	key := []any{
		job.SourceFingerprint, s.Corpus.Train.Fingerprint(), checked.SampleCount, seed, settings.Data, settings.Validation, settings.Model.ImageTokens,
		s.Decoder.TrainingFingerprint, settings.Train.Trains, settings.Train.LoRA, s.Adapters, s.Corpus.BatchSize, settings.Train.ExecutionOptions, isFineTuned,
	}
	return c.stages.Get(key, func() (stageMemory, error) {
		collator, err := c.Collators.OpenForShapes(ctx, job.Source, s, job.Seed)
		if err != nil {
			return stageMemory{}, err
		}
		defer collator.Close()
		m := &rowMeasurer{collator: collator, cache: c.Collators.Features, events: c.Events, objective: s.Objective}
		err = m.measureRows(ctx, s.Corpus.Train, data.NewSampler(checked, seed).ListRemainingRows(0), job.Row.Name+": checking rows")
		if validation := s.Corpus.Validation; err == nil && validation != nil && !s.HasGeneratedData() {
			err = m.measureRows(ctx, validation, data.ListIndices(0, validation.Len()), job.Row.Name+": checking validation rows")
		}
		if err != nil {
			return stageMemory{}, err
		}
		return estimator{collator.Model, budget, m.lengths, isFineTuned}.estimateStage(s)
	})
}

// A rowMeasurer validates a stage's rows, and accumulates their lengths.
type rowMeasurer struct {
	collator  *collate.Collator
	cache     *features.Cache
	events    events.Sink
	objective plan.Objective
	lengths   lengthStats
}

func (m *rowMeasurer) measureRows(ctx context.Context, samples dataset.Samples, rows []int, label string) error {
	sink := m.events
	if len(rows) <= features.ChunkSize { // too brief to report
		sink = events.Discard{}
	}
	progress := sink.Start(label, int64(len(rows)))
	defer progress.Done()
	doneCount := 0
	for chunk := range slices.Chunk(rows, features.ChunkSize) {
		err := m.collator.Reader.Read(ctx, samples, chunk, func(batch []data.IndexedSample) error {
			return m.measureBatch(ctx, batch, data.SampleSeeds{Offset: doneCount})
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		doneCount += len(chunk)
		progress.Set(int64(doneCount), "")
	}
	return nil
}

func (m *rowMeasurer) measureBatch(ctx context.Context, batch []data.IndexedSample, seeds data.SampleSeeds) error {
	if m.objective == plan.PartTaskObjective {
		return m.cache.CheckDecodable(ctx, features.ListAllImages(batch))
	}
	if err := m.cache.CheckDecodable(ctx, features.ListSketches(batch)); err != nil {
		return err
	}
	sequences, err := m.collator.CollateSamples(ctx, batch, seeds)
	for _, sequence := range sequences {
		m.lengths.add(sequence)
	}
	return err
}

// measureEval estimates an eval's memory from the prompts of a few evenly spaced items.
func (c *Checker) measureEval(ctx context.Context, job *plan.Job, e plan.Eval, budget Budget) (evalMemory, error) {
	settings := e.Settings
	grid := job.Decoder.Method.Targets.Grid
	isFineTuned := slices.ContainsFunc(job.Stages, plan.Stage.IsFullFineTune)
	key := []any{job.SourceFingerprint, e.ItemsID, settings.PromptTemplate, settings.ImageTokens, settings.BatchSize, settings.MaxTokens, grid, isFineTuned}
	return c.evals.Get(key, func() (evalMemory, error) {
		m, err := c.Collators.Models.Load(ctx, job.Source, model.Options{Seed: job.Seed, OnCPU: true})
		if err != nil {
			return evalMemory{}, err
		}
		defer m.Close()
		m.Core.Targets.Grid = grid // the only effect of the decoder on a prompt
		tower, err := m.GetTower(settings.ImageTokens)
		if err != nil {
			return evalMemory{}, err
		}
		lengths, err := c.measurePrompts(ctx, m, e)
		if err != nil {
			return evalMemory{}, err
		}
		memory, err := estimator{m, budget, lengths, isFineTuned}.estimateEval(e)
		memory.imageLimits = describeImageLimits(tower.Limits())
		return memory, err
	})
}

func (c *Checker) measurePrompts(ctx context.Context, m *model.Model, e plan.Eval) (lengths lengthStats, err error) {
	shapes, err := c.Collators.Features.OpenVisionShapes(m, e.Settings.ImageTokens)
	if err != nil {
		return lengths, err
	}
	sampleSize := min(features.ChunkSize, e.Items.Len())
	for i := range sampleSize {
		item, err := e.Items.At(i * e.Items.Len() / sampleSize)
		if err != nil {
			return lengths, err
		}
		prompt, err := collate.BuildItemPrompt(ctx, m, shapes, e.Settings.PromptTemplate, item)
		if _, isBadRow := errors.AsType[*data.BadRowError](err); isBadRow { // it will count as unanswered
			continue
		}
		if err != nil {
			return lengths, err
		}
		lengths.add(prompt)
	}
	return lengths, nil
}

// describeImageLimits returns the text that the manifest stores.
func describeImageLimits(limits backbone.ImageLimits) string {
	switch {
	case limits.Grid.Len() > 0:
		return fmt.Sprintf("stretched to %dx%d tokens", limits.Grid.Rows, limits.Grid.Cols)
	case limits.MaxTokens == 0:
		return plan.NoImageLimits
	}
	return fmt.Sprintf("%d-%d tokens", limits.MinTokens, limits.MaxTokens)
}

package features

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/internal/dataset"
)

// statisticsSampleSize is the number of training sketches that the standardization is fitted to.
const statisticsSampleSize = 1024

// Targets turns sketches into the rows that the projector or the connector reads.
type Targets struct {
	Source     Source
	tokenCount int
	statistics model.TargetStatistics
}

// OpenSketchSource returns the source of the features that m's targets are made from.
func (c *Cache) OpenSketchSource(ctx context.Context, m *model.Model, spec plan.TargetSpec, limits config.ImageTokenLimits) (Source, error) {
	if !spec.UsesEncoder() {
		return c.OpenVision(m, limits)
	}
	return c.OpenPooled(m.AttachEncoder(ctx, spec.Encoder.Plugin), spec)
}

// OpenTargets returns m's targets, and gives m any projector that they need. What an earlier
// stage stored for the same encoder is reused. Otherwise the projector is initialized from
// seed and the statistics are fitted to reader's sketches, which is an error if reader is nil.
func (c *Cache) OpenTargets(ctx context.Context, m *model.Model, spec plan.TargetSpec, reader *data.Reader, seed uint64) (*Targets, error) {
	source, err := c.OpenSketchSource(ctx, m, spec, m.Metadata.ImageTokens)
	if err == nil && spec.UsesEncoder() {
		err = prepareProjector(ctx, m, spec, source, reader, seed)
	}
	return &Targets{Source: source, tokenCount: spec.Targets.Tokens, statistics: m.Statistics}, err
}

func prepareProjector(ctx context.Context, m *model.Model, spec plan.TargetSpec, source Source, reader *data.Reader, seed uint64) error {
	featureSize, err := m.RestoreStatistics(spec.Encoder.Fingerprint, spec.Targets)
	if err != nil {
		return err
	}
	needsFit := spec.Targets.Standardize && !m.Statistics.IsFitted()
	if needsFit || featureSize == 0 {
		if reader == nil {
			return errors.New("the model has no stored projector and statistics that match the decoder's settings")
		}
		sampleSize := 1
		if needsFit {
			sampleSize = statisticsSampleSize
		}
		pooled, err := SampleSketches(ctx, source, reader, sampleSize)
		if err != nil {
			return err
		}
		featureSize = pooled[0].Cols
		if needsFit {
			m.Statistics = model.FitTargetStatistics(pooled)
		}
	}
	return m.AddProjector(spec.Encoder.Plugin, spec.Encoder.Fingerprint, featureSize, seed)
}

// SampleSketches returns the features of about count sketches, drawn from all the training
// data in an order that does not depend on the job's seed.
func SampleSketches(ctx context.Context, source Source, reader *data.Reader, count int) ([]engine.Matrix, error) {
	var pooled []engine.Matrix
	for rows := range slices.Chunk(dataset.Shuffle(reader.Corpus.Train.Len(), 0, 0), min(count, ChunkSize)) {
		err := reader.Read(ctx, reader.Corpus.Train, rows, func(samples []data.IndexedSample) error {
			encoded, err := source.Get(ctx, ListSketches(samples))
			for _, f := range encoded {
				pooled = append(pooled, f.Tokens)
			}
			return err
		})
		if err != nil || len(pooled) >= count {
			return pooled, err
		}
	}
	if len(pooled) == 0 {
		return nil, errors.New("the decoder trains on sketches, and the training data has none")
	}
	return pooled, nil
}

// Get returns, for each sketch, the value of [plugins.Span.Targets].
func (t *Targets) Get(ctx context.Context, sketches ImageList) ([]engine.Matrix, error) {
	encoded, err := t.Source.Get(ctx, sketches)
	rows := make([]engine.Matrix, len(encoded))
	for i, f := range encoded {
		if f.Tokens.Rows < t.tokenCount {
			return nil, fmt.Errorf("%s: the tower makes %s of a sketch, too few to pool to %d; raise model.picture_tokens",
				sketches.rowIDs[i], units.FormatCount(f.Tokens.Rows, "token"), t.tokenCount)
		}
		rows[i] = t.statistics.Standardize(f.Tokens)
	}
	return rows, err
}

// CheckVariation returns an error if different training sketches all have the same pooled
// features. It stops at the first pair that differs.
func (t *Targets) CheckVariation(ctx context.Context, reader *data.Reader) error {
	var first []float32
	varies := false
	distinct := map[picture.Key]bool{}
	for rows := range slices.Chunk(dataset.Shuffle(reader.Corpus.Train.Len(), 0, 0), 2) {
		err := reader.Read(ctx, reader.Corpus.Train, rows, func(samples []data.IndexedSample) error {
			sketches := ListSketches(samples)
			encoded, err := t.Source.Get(ctx, sketches)
			for i, f := range encoded {
				if first == nil {
					first = f.Tokens.Data
				}
				distinct[sketches.images[i].Key()] = true
				varies = varies || !areNearlyEqual(first, f.Tokens.Data)
			}
			return err
		})
		if err != nil || varies {
			return err
		}
	}
	if len(distinct) < 2 {
		return nil
	}
	return fmt.Errorf("all %d different sketches have the same targets, so the latents cannot learn anything about them: "+
		"the encoder's features are constant, or pooling to %s averages their differences away; "+
		"raise decoder.tokens, or use an encoder whose features depend on position", len(distinct), units.FormatCount(t.tokenCount, "token"))
}

func areNearlyEqual(a, b []float32) bool {
	// The largest difference, relative to the largest element, that rounding in the pooling explains.
	const tolerance = 1e-6
	var largest float64
	for _, x := range a {
		largest = max(largest, math.Abs(float64(x)))
	}
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) <= tolerance*largest })
}

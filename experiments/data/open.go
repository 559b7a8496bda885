// Package data opens, splits and orders training samples, and opens benchmarks.
package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"sketchlab/experiments/config"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/memo"
	"sketchlab/internal/dataset"
	"sketchlab/internal/synthetic"
)

// maxGeneratedSamples bounds a generated set, since an epoch's permutation is kept in memory.
const maxGeneratedSamples = 50_000_000

// An Opener opens each dataset and benchmark once, and keeps it open until Close.
type Opener struct {
	events     events.Sink
	datasets   memo.Map[dataset.Samples]
	benchmarks memo.Map[dataset.Items]
	closers    []io.Closer
}

// NewOpener returns an opener that reports downloads and skipped rows to sink.
func NewOpener(sink events.Sink) *Opener { return &Opener{events: sink} }

// Close closes all that o has opened.
func (o *Opener) Close() error {
	var errs []error
	for _, closer := range o.closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// IsGenerated reports whether source names a synthetic task.
func IsGenerated(source string) bool {
	_, ok := synthetic.Lookup(source)
	return ok
}

// A Corpus is the data of one stage, and how much of it the stage reads.
type Corpus struct {
	Train, Validation dataset.Samples // Validation is nil if there is none
	BatchSize         int
	SampleCount       int // in all steps together
	MaxTokens         int // in one sample
	SkipsBadRows      bool
}

// StepCount returns the number of optimizer steps. The last batch may be short.
func (c Corpus) StepCount() int { return (c.SampleCount + c.BatchSize - 1) / c.BatchSize }

// OpenCorpus opens and splits a stage's data.
func (o *Opener) OpenCorpus(ctx context.Context, s config.Settings) (c Corpus, err error) {
	c = Corpus{
		BatchSize: s.Train.BatchSize, SampleCount: s.Train.Steps * s.Train.BatchSize,
		MaxTokens: s.Data.MaxTokens, SkipsBadRows: s.Data.BadRows == "skip",
	}
	// A generated set is as large as the stage needs, so that by default no sample repeats.
	trainCount := cmp.Or(s.Data.Limit, c.SampleCount, synthetic.GetTrainCount(s.Data.ListSources()))
	totalCount := int(math.Ceil(float64(trainCount) / (1 - s.Validation.Fraction)))
	if c.Train, err = o.openSamples(ctx, s.Data, getDatasetOptions(s.Data), totalCount); err != nil {
		return c, fmt.Errorf("data: %w", err)
	}
	if s.Validation.Fraction > 0 {
		c.Train, c.Validation, err = dataset.Split(c.Train, s.Validation.Fraction)
	} else if s.Validation.Source != "" {
		c.Validation, err = o.openValidationSamples(ctx, s)
	}
	if err != nil {
		return c, fmt.Errorf("validation: %w", err)
	}
	if c.Validation != nil {
		c.Validation = dataset.Limit(c.Validation, s.Validation.Limit)
	}
	c.Train = dataset.Limit(c.Train, s.Data.Limit)
	c.SampleCount = cmp.Or(c.SampleCount, int(math.Ceil(s.Train.Epochs*float64(c.Train.Len()))))
	return c, nil
}

func getDatasetOptions(d config.Data) dataset.Options {
	return dataset.Options{Exclude: d.Exclude, SkipBadRows: d.BadRows == "skip", OmitMissingSketches: d.OmitMissingSketches}
}

func (o *Opener) openValidationSamples(ctx context.Context, s config.Settings) (dataset.Samples, error) {
	d := s.Data
	d.Source = s.Validation.Source
	options := getDatasetOptions(d)
	options.Validation = true
	count := s.Validation.Limit
	if task, ok := synthetic.Lookup(d.Source); ok {
		count = cmp.Or(count, task.Info().ValidationCount)
	}
	return o.openSamples(ctx, d, options, count)
}

// openSamples opens a training or validation set. generatedCount is the size of a generated one.
func (o *Opener) openSamples(ctx context.Context, d config.Data, options dataset.Options, generatedCount int) (dataset.Samples, error) {
	if d.Source == "" {
		return o.openMix(ctx, d, options, generatedCount)
	}
	if task, ok := synthetic.Lookup(d.Source); ok {
		if generatedCount > maxGeneratedSamples {
			return nil, fmt.Errorf("%d generated samples are too many; set data.limit to the number to repeat, up to %d", generatedCount, maxGeneratedSamples)
		}
		return task.GenerateSamples(d.TaskOptions, generatedCount, options.Validation)
	}
	return o.datasets.Get([]any{d.Source, options}, func() (dataset.Samples, error) {
		samples, skipped, err := dataset.Open(ctx, d.Source, options, o.events.Download)
		if err != nil {
			return nil, err
		}
		o.closers = append(o.closers, samples)
		logSkippedRows(o.events, skipped...)
		return samples, nil
	})
}

// openMix opens each source of a mix. A generated one gets its weight's fraction of generatedCount.
func (o *Opener) openMix(ctx context.Context, d config.Data, options dataset.Options, generatedCount int) (dataset.Samples, error) {
	var totalWeight float64
	for _, component := range d.Mix {
		totalWeight += component.Weight
	}
	weighted := make([]dataset.WeightedSamples, len(d.Mix))
	for i, component := range d.Mix {
		d.Source = component.Source
		count := cmp.Or(component.Limit, int(math.Ceil(float64(generatedCount)*component.Weight/totalWeight)))
		samples, err := o.openSamples(ctx, d, options, count)
		if err != nil {
			return nil, err
		}
		weighted[i] = dataset.WeightedSamples{Samples: dataset.Limit(samples, component.Limit), Weight: component.Weight}
	}
	return dataset.Mix(weighted)
}

// OpenBenchmark opens an eval's items.
func (o *Opener) OpenBenchmark(ctx context.Context, e config.Eval) (dataset.Items, error) {
	options := dataset.BenchmarkOptions{Rule: e.Rule, Limit: e.Limit, DropAlpha: e.DropAlpha}
	return o.benchmarks.Get([]any{e.Source, options, e.TaskOptions}, func() (dataset.Items, error) {
		if task, ok := synthetic.Lookup(e.Source); ok {
			return task.GenerateItems(e.TaskOptions, cmp.Or(e.Limit, task.Info().TestCount))
		}
		path, err := dataset.FindBenchmark(ctx, e.Source, o.events.Download)
		if err != nil {
			return nil, err
		}
		items, err := dataset.OpenBenchmark(path, options)
		if err != nil {
			return nil, err
		}
		o.closers = append(o.closers, items)
		logSkippedRows(o.events, items.Skipped()...)
		for _, warning := range items.Warnings() {
			o.events.Logf("warning: %v", warning)
		}
		return items, nil
	})
}

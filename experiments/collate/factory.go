// Package collate turns samples and items into sequences, for training, evaluation and the
// preflight alike.
package collate

import (
	"context"

	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
)

// A Factory opens the collators of stages.
type Factory struct {
	Models   *model.Loader
	Features *features.Cache
	SkipLog  *data.SkipLog
}

// NewReader returns a reader of corpus that treats an undecodable image as a bad row.
func (f *Factory) NewReader(corpus data.Corpus) *data.Reader {
	validate := func(ctx context.Context, samples []data.IndexedSample) error {
		return f.Features.CheckDecodable(ctx, features.ListAllImages(samples))
	}
	return &data.Reader{Corpus: corpus, Validate: validate, Log: f.SkipLog}
}

// Open loads the model that a stage starts from, and returns the collator that owns it.
func (f *Factory) Open(ctx context.Context, source model.Source, s plan.Stage, seed uint64) (*Collator, error) {
	c, err := f.loadModel(ctx, source, s, model.Options{Seed: seed})
	if err != nil {
		return nil, err
	}
	c.Vision, err = f.Features.OpenVision(c.Model, s.Settings.Model.ImageTokens)
	if err == nil && s.Targets.Exists() {
		c.Targets, err = f.Features.OpenTargets(ctx, c.Model, s.Targets, c.Reader, seed)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.rerenderer = f.Features.NewRerenderer(ctx, f.Models, c.Model, s, c.Vision)
	return c, nil
}

// OpenForShapes is [Factory.Open] for a caller that needs only the sequences' lengths. No
// image is encoded or rerendered, and spans get no targets.
func (f *Factory) OpenForShapes(ctx context.Context, source model.Source, s plan.Stage, seed uint64) (*Collator, error) {
	c, err := f.loadModel(ctx, source, s, model.Options{Seed: seed, OnCPU: true})
	if err != nil {
		return nil, err
	}
	c.shapesOnly = true
	if c.Vision, err = f.Features.OpenVisionShapes(c.Model, s.Settings.Model.ImageTokens); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (f *Factory) loadModel(ctx context.Context, source model.Source, s plan.Stage, options model.Options) (*Collator, error) {
	source.Metadata.LoRA = s.Adapters
	source.Metadata.ImageTokens = s.Settings.Model.ImageTokens
	source.Metadata.PromptTemplate = s.Settings.Data.PromptTemplate
	options.Decoder = s.Settings.Decoder
	options.Trains = s.Settings.Train.Trains
	m, err := f.Models.Load(ctx, source, options)
	if err != nil {
		return nil, err
	}
	return &Collator{Model: m, Reader: f.NewReader(s.Corpus)}, nil
}

package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sketchlab/core"
	"sketchlab/engine/optim"
	"sketchlab/engine/picture"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/internal/parttrain"
	"sketchlab/plugins"
)

// A partTaskObjective trains one part of a decoder on images alone.
type partTaskObjective struct {
	collator *collate.Collator
	part     *core.Part
	trainer  *parttrain.Trainer
}

func newPartTaskObjective(_ context.Context, in objectiveInputs) (objective, error) {
	part := in.collator.Model.Parts[0]
	return &partTaskObjective{collator: in.collator, part: part, trainer: parttrain.New(part, in.optimizer)}, nil
}

func (o *partTaskObjective) Optimizer() *optim.AdamW { return o.trainer.AdamW }

func (o *partTaskObjective) Close() { o.trainer.Close() }

func (*partTaskObjective) Validate(context.Context) (map[string]float64, error) {
	return nil, errors.ErrUnsupported
}

// PrepareStep reads the rows of all ranks, since the task may weight an example by the others.
func (o *partTaskObjective) PrepareStep(ctx context.Context, rows []int, seeds data.SampleSeeds) (stepFunc, error) {
	candidates, err := o.sampleImages(ctx, rows, seeds)
	if err != nil {
		return nil, err
	}
	if len(candidates) == 0 {
		return func() (core.StepMetrics, map[string]float64, error) {
			return core.StepMetrics{}, nil, core.ErrEmptyBatch
		}, nil
	}
	examples := plugins.Examples{Seed: seeds.Get(0)}
	if examples.Pictures, err = o.part.Task.Examples(examples.Seed, candidates); err != nil {
		return nil, err
	}
	var encoded []plugins.Features
	if o.part.NeedsLatents {
		var images features.ImageList
		shard := o.trainer.Shard(len(examples.Pictures))
		for _, image := range examples.Pictures[shard.Start:shard.End] {
			images.Add("an example for "+o.part.Name, image)
		}
		if encoded, err = o.collator.Vision.Get(ctx, images); err != nil {
			return nil, err
		}
	}
	return func() (core.StepMetrics, map[string]float64, error) { return o.runStep(examples, encoded) }, nil
}

// sampleImages chooses one image from each row: a sketch, or an input image.
func (o *partTaskObjective) sampleImages(ctx context.Context, rows []int, seeds data.SampleSeeds) (chosen []*picture.RGB, err error) {
	reader := o.collator.Reader
	err = reader.Read(ctx, reader.Corpus.Train, rows, func(samples []data.IndexedSample) error {
		chosen = nil
		for _, sample := range samples {
			images := slices.Concat(sample.Images, sample.Sketches)
			if len(images) == 0 {
				return fmt.Errorf("%s has no image to train %s on", sample.ID, o.part.Name)
			}
			image, err := images[seeds.Get(sample.Index)%uint64(len(images))].Decode()
			if err != nil {
				return data.ClassifyImageError(sample.ID, err)
			}
			chosen = append(chosen, image)
		}
		return nil
	})
	return chosen, err
}

func (o *partTaskObjective) runStep(examples plugins.Examples, encoded []plugins.Features) (core.StepMetrics, map[string]float64, error) {
	for _, f := range encoded {
		latents, err := o.collator.Model.Core.NormalizeFeatures(f.Tokens)
		if err != nil {
			return core.StepMetrics{}, nil, err
		}
		examples.Latents = append(examples.Latents, latents)
	}
	metrics, terms, err := o.trainer.Step(examples)
	// The suffix prevents a collision between a plugin's names and the log's, such as "step".
	suffixed := make(map[string]float64, len(terms))
	for name, value := range terms {
		suffixed[name+"_loss"] = value
	}
	return metrics, suffixed, err
}

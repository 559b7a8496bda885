package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/internal/dataset"
	"sketchlab/internal/randommodel"
)

// sweep trains SkiLa with teacher forcing at each span length and loss weight, and
// evaluates each variant, from a cold cache.
type sweep struct {
	study
	Encoder randommodel.ViT
	// A sample has one image, and two sketches between three thoughts of about
	// Thought tokens. So has a response, which is truncated at Response tokens.
	Samples, Batch, Thought, Response int
	Tokens                            []int
	Weights                           []float64
	Order                             []int // of the samples
}

const sweepSeed, sweepSketches = 1, 2

const sweepFile = `seeds = [%d]
data.source = 'samples.jsonl'
encoder = { plugin = 'siglip2', source = './%s' }
train.batch_size = %d
`

// A trained model ends its spans at their trained length, so max_tokens forces the same here.
const sweepVariant = `[[variant]]
name = '%d tokens, weight %g'
decoder = { plugin = 'skila', feed = 'target', tokens = %[1]d, max_tokens = %[1]d }
loss.weight = %[2]g
`

// estimateCost counts each image's features once.
func (w *sweep) estimateCost() cost {
	flops := float64(w.Samples+w.Items)*countTowerFLOPs(w.Model, w.countImageTokens()) + float64(sweepSketches*w.Samples)*countViTFLOPs(w.Encoder)
	for _, k := range w.Tokens {
		// Around a thought are two tags, around a span four tokens, and the answer has seven.
		text := (sweepSketches+1)*(w.Thought+2) + 4*sweepSketches + 7
		train := 3 * countForwardFLOPs(w.Model, w.countPromptTokens()+text+sweepSketches*k, text)
		decode := countForwardFLOPs(w.Model, w.countPromptTokens()+w.Response, w.Response-sweepSketches*k)
		flops += float64(len(w.Weights)) * (float64(w.Samples)*train + float64(w.Items)*decode)
	}
	return cost{flops: flops}
}

func (w *sweep) prepareInputs(dir string) error {
	count := w.Response / (sweepSketches + 1)
	highest := w.configureCountdown(count, sketchStart)
	w.Model.Transitions = append(w.Model.Transitions, randommodel.Transition{From: []int32{sketchEnd}, To: highest})
	w.Order = dataset.Shuffle(w.Samples, sweepSeed, 0)

	var file strings.Builder
	fmt.Fprintf(&file, sweepFile, sweepSeed, encoderName, w.Batch)
	for _, tokens := range w.Tokens {
		for _, weight := range w.Weights {
			fmt.Fprintf(&file, sweepVariant, tokens, weight)
		}
	}
	_, err := w.writeItems(dir, func(item int) int { return count - item%(count/2) })
	return errors.Join(err, w.writeSamples(dir), w.writeProjector(dir),
		linkCheckpoint(dir, encoderName, w.Encoder), w.writeExperiment(dir, w.Response, file.String()))
}

func (w *sweep) writeSamples(dir string) error {
	random := rand.New(rand.NewPCG(2, 1))
	var samples []row
	for i := range w.Samples {
		sample, err := w.generateRow(dir, fmt.Sprint("sample-", i), random, 1)
		sample.Thoughts = []string{generateText(random, w.Thought)}
		for j := range sweepSketches {
			name := fmt.Sprintf("sketch-%d-%d.png", i, j)
			sample.Sketches = append(sample.Sketches, name)
			sample.Thoughts = append(sample.Thoughts, generateText(random, w.Thought))
			err = errors.Join(err, writeImage(filepath.Join(dir, name), w.Encoder.ImageSize, w.Encoder.ImageSize))
		}
		if err != nil {
			return err
		}
		samples = append(samples, sample)
	}
	return writeRows(filepath.Join(dir, "samples.jsonl"), samples)
}

// writeProjector saves, for the baselines, the initial weights that sketchlab will sample.
func (w *sweep) writeProjector(dir string) error {
	b := cpu.New()
	defer b.Close()
	source := models.NewSource(b).Seeded(sweepSeed)
	models.NewLinear(source.In("sketch.projector"), w.Encoder.HiddenSize, w.Model.HiddenSize, true)
	return writeWeights(filepath.Join(dir, "projector.safetensors"), nn.NewArena(b, source.Params()))
}

func (w *sweep) run(ctx context.Context, t *trial) (result, error) {
	if err := os.RemoveAll(t.path(cacheName)); err != nil {
		return result{}, err
	}
	return t.runExperiment(ctx)
}

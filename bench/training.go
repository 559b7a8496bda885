package main

import (
	"path/filepath"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/internal/backbone"
	_ "sketchlab/internal/backbone/families" // registers the model families
	"sketchlab/plugins"
)

// training is whole steps of a language model, with clipping and AdamW.
type training struct {
	Model qwen
	// A step is Passes micro-batches, each of Sequences that have Length tokens. The
	// last Supervised have a loss, and follow a self-fed span of Latents steps.
	Passes, Sequences, Length, Supervised, Latents int
	// Rank, if set, is that of the LoRA adapters that are trained instead of the model.
	Rank    int
	Repeats int
	Tokens  [][]int32
}

func (*training) scriptName() string { return "train_baseline.py" }

// estimateCost takes the backward pass as twice the forward one, less the gradients of
// frozen weights. The rollout of a span does not count as useful work.
func (w *training) estimateCost() cost {
	tokenCount := w.Length + w.Latents
	forward := countForwardFLOPs(w.Model, tokenCount, w.Supervised)
	flops := 3 * forward
	if w.Rank > 0 {
		flops = 2*forward + countAttentionFLOPs(w.Model.TransformerSize, tokenCount*tokenCount/2)
	}
	return cost{flops: float64(w.Passes*w.Sequences) * flops}
}

func (w *training) prepareInputs(dir string) error {
	w.Tokens = generateTokens(w.Passes*w.Sequences, w.Length, 0, w.Model.VocabSize)
	if err := linkCheckpoint(dir, modelName, w.Model); err != nil || w.Rank == 0 {
		return err
	}
	b := cpu.New()
	defer b.Close()
	_, loaded, err := openModel(b, dir, w.Rank)
	if err != nil {
		return err
	}
	defer loaded.Close()
	return writeWeights(filepath.Join(dir, "adapters.safetensors"), nn.NewArena(b, loaded.Params(backbone.Adapters)))
}

func openModel(b engine.Backend, dir string, rank int) (*core.Model, *backbone.Backbone, error) {
	loaded, err := backbone.Open(b, backbone.Config{Source: filepath.Join(dir, modelName), LoRA: backbone.LoRA{Rank: rank}})
	if err != nil {
		return nil, nil, err
	}
	return loaded.NewModel(plugins.Targets{}), loaded, nil
}

func (w *training) timeInProcess(b engine.Backend, dir string) (r result, err error) {
	model, loaded, err := openModel(b, dir, w.Rank)
	if err != nil {
		return r, err
	}
	defer loaded.Close()
	params := loaded.Params(backbone.LLM)
	if w.Rank > 0 {
		params = loaded.Params(backbone.Adapters)
	}
	trainer, err := core.NewTrainer(model, nil, 0, optim.Config{
		Groups: []optim.ParamGroup{{Params: params, LearningRate: 1e-4}}, Schedule: "constant",
		WeightDecay: 0.1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, Clip: 1,
	})
	if err != nil {
		return r, err
	}
	defer trainer.Close()
	loaded.ReleaseMappedPages()
	batches := make([][]plugins.Sequence, w.Passes)
	for i, ids := range w.Tokens {
		prompt := len(ids) - w.Supervised
		sequence := plugins.Sequence{&plugins.Text{IDs: ids[:prompt]}}
		if w.Latents > 0 {
			sequence = append(sequence, &plugins.Span{Steps: w.Latents, Feed: plugins.FeedSelf, Sketch: plugins.NoSketch})
		}
		batches[i/w.Sequences] = append(batches[i/w.Sequences], append(sequence, &plugins.Text{IDs: ids[prompt:], Supervised: true}))
	}
	return timeRepeats(w.Repeats, func() ([]float64, error) {
		report, err := trainer.Step(batches)
		synchronizeBackend(b, params[0].Value)
		return []float64{report.Loss}, err
	})
}

package main

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"sketchlab/core"
	"sketchlab/decoders/sketchpad/render"
	"sketchlab/decoders/sketchpad/vae"
	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/internal/parttrain"
	"sketchlab/plugins"
)

// vaeBatch holds the parameters common to the VAE workloads. They embed it, so that its JSON keys are inlined.
type vaeBatch struct {
	VAE     vae.Config `json:"vae"`
	Side    int        `json:"side"`
	Batch   int        `json:"batch"`
	Repeats int        `json:"repeats"`
}

func (*vaeBatch) scriptName() string { return "sketch_baseline.py" }

func (p *vaeBatch) latentSize() engine.ImageSize {
	return engine.ImageSize{Height: p.Side / p.VAE.Stride(), Width: p.Side / p.VAE.Stride()}
}

// writeVAE writes a seeded VAE to dir, as diffusers would save it.
func (p *vaeBatch) writeVAE(b engine.Backend, dir string) error {
	config := struct {
		vae.Config
		Class string `json:"_class_name"`
	}{p.VAE, "AutoencoderKL"}
	arena := nn.NewArena(b, vae.New(models.NewSource(b).Seeded(1), p.VAE).Params)
	return errors.Join(writeJSON(filepath.Join(dir, "config.json"), config), writeWeights(filepath.Join(dir, weights.DiffusersFileName), arena))
}

// vaeDecoding decodes a batch of latents to images.
type vaeDecoding struct{ vaeBatch }

func (w *vaeDecoding) generateLatents() engine.Matrix {
	return generateMatrix(1, w.Batch*w.latentSize().Pixels(), w.VAE.LatentChannels)
}

func (w *vaeDecoding) prepareInputs(dir string) error {
	b := cpu.New()
	defer b.Close()
	return errors.Join(w.writeVAE(b, dir), writeInputs(dir, map[string]engine.Matrix{"z": w.generateLatents()}))
}

func (w *vaeDecoding) timeInProcess(b engine.Backend, dir string) (r result, err error) {
	saved, err := models.OpenFolder(dir)
	if err != nil {
		return r, err
	}
	defer saved.Close()
	model, err := vae.Load(b, saved)
	if err != nil {
		return r, err
	}
	var mask nn.Scope
	for range w.Batch {
		mask.Full(w.latentSize().Pixels(), w.latentSize().Pixels())
	}
	decoded := model.Decode(nn.NewGraph().Input(new(w.generateLatents())), w.latentSize(), &mask)
	plan, err := decoded.Graph().Compile(b, decoded)
	if err != nil {
		return r, err
	}
	var pixels engine.Matrix
	return timeRepeats(w.Repeats, func() ([]float64, error) {
		err := plan.Run()
		plan.Read(&pixels, decoded)
		return computeChecksums(pixels.Data), err
	})
}

// sketchTraining is whole steps of the sketch decoder: three losses, clipping and Adam.
type sketchTraining struct {
	vaeBatch
	Preset string `json:"preset"`
	// An image is Grid × Grid tokens, each of Rows latents.
	Grid             int `json:"grid"`
	Rows             int `json:"rows"`
	LatentSize       int `json:"latent_size"`
	Layers           int `json:"layers"`
	Heads            int `json:"heads"`
	IntermediateSize int `json:"intermediate_size"`
}

func (w *sketchTraining) newPart(b engine.Backend, dir string) (plugins.Part, error) {
	o := withDefaults(render.Options, plugins.Options{
		"sketch_preset": w.Preset, "sketch_side": w.Side, "vae": dir,
		"aligner_layers": w.Layers, "aligner_heads": w.Heads, "aligner_mlp": w.IntermediateSize,
	})
	setup := plugins.Setup{FeatureWidth: w.Rows * w.LatentSize, LatentWidth: w.LatentSize, Seed: 1}
	d, err := render.New(b, o, setup, plugins.Grid{Rows: w.Grid, Cols: w.Grid})
	if err != nil {
		return plugins.Part{}, err
	}
	return d.Parts()[0], nil
}

// generateExamples returns white images with noise in the top quarter.
func (w *sketchTraining) generateExamples() (e plugins.Examples) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range w.Batch {
		p := &picture.RGB{Width: w.Side, Height: w.Side, Pix: slices.Repeat([]uint8{255}, 3*w.Side*w.Side)}
		for j := range len(p.Pix) / 4 {
			p.Pix[j] = uint8(random.IntN(256))
		}
		e.Pictures = append(e.Pictures, p)
		e.Latents = append(e.Latents, generateMatrix(uint64(i), w.Grid*w.Grid, w.Rows*w.LatentSize))
	}
	return e
}

func (w *sketchTraining) prepareInputs(dir string) error {
	b := cpu.New()
	defer b.Close()
	if err := w.writeVAE(b, dir); err != nil {
		return err
	}
	part, err := w.newPart(b, dir)
	if err != nil {
		return err
	}
	e := w.generateExamples()
	levels, latents, noise := engine.Matrix{Cols: 1}, engine.Matrix{Cols: w.LatentSize}, engine.Matrix{Cols: 2}
	for i, p := range e.Pictures {
		latents.Append(e.Latents[i].Data)
		for _, level := range p.Pix {
			levels.Append([]float32{float32(level)})
		}
	}
	for _, pair := range render.SampleNoise(e.Seed, w.Batch*w.latentSize().Pixels()*w.VAE.LatentChannels) {
		noise.Append(pair[:])
	}
	return errors.Join(
		writeWeights(filepath.Join(dir, "aligner.safetensors"), part.Weights),
		writeInputs(dir, map[string]engine.Matrix{"levels": levels, "latents": latents, "noise": noise}))
}

func (w *sketchTraining) timeInProcess(b engine.Backend, dir string) (r result, err error) {
	remote, err := w.newPart(b, dir)
	if err != nil {
		return r, err
	}
	part, err := core.NewPart(b, remote)
	if err != nil {
		return r, err
	}
	trainer := parttrain.New(part, optim.Config{
		Groups: []optim.ParamGroup{{Params: part.Params, LearningRate: 1e-4}}, Schedule: "constant", Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, Clip: 1,
	})
	defer trainer.Close()
	examples := w.generateExamples()
	return timeRepeats(w.Repeats, func() ([]float64, error) {
		report, _, err := trainer.Step(examples)
		return []float64{report.Loss}, err
	})
}

package render

import (
	"cmp"
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// klWeight is small, so that images stay sharp, but leaves enough noise in the
// latents for the decoder to be robust to the aligner's errors.
const klWeight = 0.01

// A task trains one part. It splits a batch into micro-batches, and each term of its
// loss is a sum over the micro-batch, divided by a count over the whole batch.
type task struct {
	examples     *exampleSampler
	decoder      *Decoder
	needsLatents bool
	noise        func(seed uint64, elements int) [][2]float32
	graph        *nn.Graph
	terms        map[string]*lossTerm
	plan         *nn.Plan // compiled at the first step

	imageCount, foregroundCount int           // in the batch; the latter counts pixels
	batchPixels, pixels         engine.Matrix // pixels are those of the current micro-batch
	sampler                     latentSampler
}

// A lossTerm is one summand of a loss.
type lossTerm struct {
	external nn.External
	weight   func() float64
}

func (d *Decoder) newTask(e *exampleSampler) *task {
	return &task{examples: e, decoder: d, noise: SampleNoise, graph: nn.NewGraph(), terms: map[string]*lossTerm{}, pixels: engine.Matrix{Cols: 3}}
}

// newVAEPart trains the VAE on L_rec + klWeight · KL divergence.
func (d *Decoder) newVAEPart(e *exampleSampler) plugins.Part {
	t := d.newTask(e)
	arena := nn.NewArena(d.backend, d.vae.Params)
	pixels := t.graph.Input(&t.pixels)
	moments := d.vae.Posterior.ComputeMoments(d.vae.EncodeFeatures(pixels, d.size, &d.batch.Queries), d.latentSize)
	t.addReconstructionTerm(moments, pixels)
	t.addTerm("kl", computeKLDivergence, t.makeMeanWeight(d.vae.LatentChannels, klWeight), moments)
	return plugins.Part{Name: vaePart, Weights: arena, Task: t, Divisible: true}
}

// newAlignerPart trains the aligner on L_rec + L_latent + L_emb, through a frozen VAE.
func (d *Decoder) newAlignerPart(e *exampleSampler) plugins.Part {
	t := d.newTask(e)
	arena := nn.NewArena(d.backend, d.aligner.Params)
	t.needsLatents = true
	t.graph.Freeze(d.vae.Params)
	pixels := t.graph.Input(&t.pixels)
	targetFeatures := d.vae.EncodeFeatures(pixels, d.size, &d.batch.Queries)
	targetMoments := d.vae.Posterior.ComputeMoments(targetFeatures, d.latentSize)
	features := d.aligner.Forward(t.graph.Input(&d.latents), &d.batch)
	moments := d.posterior.ComputeMoments(features, d.latentSize)
	t.addReconstructionTerm(moments, pixels)
	t.addTerm("latent", t.sampler.computeLatentError, t.makeMeanWeight(d.vae.LatentChannels, 1), moments, targetMoments)
	t.addTerm("embedding", computeSquaredError, t.makeMeanWeight(d.vae.FeatureChannels(), 1), features, targetFeatures)
	return plugins.Part{Name: alignerPart, Weights: arena, Task: t, NeedsLatents: t.needsLatents, Divisible: true}
}

func (t *task) addReconstructionTerm(moments, pixels nn.Value) {
	d := t.decoder
	perForeground := func() float64 { return 1 / float64(3*cmp.Or(t.foregroundCount, t.imageCount*d.size.Pixels())) }
	t.addTerm("reconstruction", computeFocalError, perForeground, d.decodeLatents(nn.Call(&t.sampler, d.vae.LatentChannels, nil, moments)), pixels)
}

// makeMeanWeight returns the weight that converts a sum over latent pixels to factor
// times their mean.
func (t *task) makeMeanWeight(channels int, factor float64) func() float64 {
	return func() float64 { return factor / float64(t.imageCount*t.decoder.latentSize.Pixels()*channels) }
}

// addTerm adds a loss term whose gradient goes to the first input.
func (t *task) addTerm(name string, f lossFunc, weight func() float64, inputs ...nn.Value) {
	grads := make([]engine.Matrix, len(inputs))
	t.terms[name] = &lossTerm{weight: weight, external: nn.External{Compute: func(in []engine.Matrix) (float64, []engine.Matrix, error) {
		grads[0].Resize(in[0].Rows, in[0].Cols)
		return f(grads[0], in), grads, nil
	}}}
	nn.ExternalLoss(&t.terms[name].external, inputs...)
}

// Examples implements [plugins.Task].
func (t *task) Examples(seed uint64, offered []*picture.RGB) ([]*picture.RGB, error) {
	return t.examples.sampleImages(seed, offered)
}

// Learn implements [plugins.Task].
func (t *task) Learn(e plugins.Examples) (losses map[string]float64, err error) {
	d := t.decoder
	if t.plan == nil {
		if t.plan, err = t.graph.Differentiate(d.backend); err != nil {
			return nil, err
		}
	}
	shard := e.Own()
	if t.needsLatents && len(e.Latents) != shard.Len() {
		return nil, fmt.Errorf("got latents for %d images, expected %d", len(e.Latents), shard.Len())
	}
	t.imageCount = len(e.Pictures)
	t.foregroundCount = t.examples.buildTargets(&t.batchPixels, e.Pictures, d.size)
	elements := d.latentSize.Pixels() * d.vae.LatentChannels
	noise := t.noise(e.Seed, t.imageCount*elements)
	for _, term := range t.terms {
		term.external.Weight = float32(term.weight())
	}

	losses = map[string]float64{}
	for first := shard.Start; first < shard.End; first += d.microBatchSize {
		end := min(first+d.microBatchSize, shard.End)
		d.aligner.PackBatch(&d.batch, end-first)
		t.pixels = t.batchPixels.Slice(first*d.size.Pixels(), end*d.size.Pixels())
		t.sampler.noise = noise[first*elements:]
		if t.needsLatents {
			if err := d.setLatents(e.Latents[first-shard.Start : end-shard.Start]); err != nil {
				return nil, err
			}
		}
		if err := t.plan.Run(); err != nil {
			return nil, err
		}
		for name, term := range t.terms {
			losses[name] += term.weight() * term.external.Sum
		}
	}
	return losses, nil
}

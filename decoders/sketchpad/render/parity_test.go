package render

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
)

// scripts/golden/render.py writes testdata.
var golden = must(weights.OpenFile("testdata/golden.safetensors"))

func readGoldenValues(name string) []float32 { return must(golden.Tensor(name)).Float32s() }

func readGoldenMatrix(name string) engine.Matrix {
	t := must(golden.Tensor(name))
	return engine.Matrix{Rows: t.Shape[0], Cols: t.Shape[1], Data: t.Float32s()}
}

func readGoldenNoise(name string) (noise [][2]float32) {
	for pair := range slices.Chunk(readGoldenValues(name), 2) {
		noise = append(noise, [2]float32(pair))
	}
	return noise
}

func readGoldenExamples() (e plugins.Examples) {
	levels, latents := readGoldenValues("levels"), readGoldenMatrix("latents")
	for i := range 2 {
		p := picture.New(20, 20)
		for j := range p.Pix {
			p.Pix[j] = uint8(levels[i*len(p.Pix)+j])
		}
		e.Pictures = append(e.Pictures, p)
		e.Latents = append(e.Latents, latents.Slice(16*i, 16*(i+1)))
	}
	return e
}

func newGoldenOptions() plugins.Options {
	return plugins.Options{
		"vae": "testdata/vae", "sketch_checkpoint": "testdata/decoder.ckpt",
		"sketch_side": 20, "aligner_layers": 2, "aligner_heads": 2, "aligner_mlp": 12,
	}
}

func findMaxAbs(values []float32) float32 { return max(slices.Max(values), -slices.Min(values)) }

// assertClose checks that every absolute error is at most 1e-4 · scale.
func assertClose(t *testing.T, name string, got, expected []float32, scale float32) {
	t.Helper()
	if !slices.EqualFunc(got, expected, func(a, b float32) bool { return max(a-b, b-a) <= 1e-4*scale }) {
		t.Errorf("%s differs from PyTorch:\n%.5g\n%.5g", name, got[:min(8, len(got))], expected[:min(8, len(expected))])
	}
}

func assertMatchesGolden(t *testing.T, name string, got ...float32) {
	t.Helper()
	assertClose(t, name, got, readGoldenValues(name), findMaxAbs(readGoldenValues(name)))
}

// copyVAEWithLegacyNames copies the VAE, with the attention tensor names of old diffusers versions.
func copyVAEWithLegacyNames(t *testing.T) string {
	dir := t.TempDir()
	saved := must(weights.Open("testdata/vae"))
	defer saved.Close()
	toLegacyName := strings.NewReplacer("to_q", "query", "to_k", "key", "to_v", "value", "to_out.0", "proj_attn")
	tensors := map[string]weights.Tensor{}
	for _, name := range saved.Names() {
		tensors[toLegacyName.Replace(name)] = must(saved.Tensor(name))
	}
	requireNoError(t, weights.Write(filepath.Join(dir, weights.DiffusersFileName), tensors, nil))
	requireNoError(t, os.WriteFile(filepath.Join(dir, "config.json"), must(os.ReadFile("testdata/vae/config.json")), 0o644))
	return dir
}

func TestOutputsMatchPyTorch(t *testing.T) {
	for _, vae := range []string{"testdata/vae", copyVAEWithLegacyNames(t)} {
		o, e := newGoldenOptions(), readGoldenExamples()
		o["vae"] = vae
		d := must(newTestDecoder(t, o))
		images := must(d.Render(e.Latents))
		var decoded, pixels engine.Matrix
		d.plan.Read(&decoded, d.output)
		assertMatchesGolden(t, "decoded", decoded.Data...)
		for i, level := range slices.Concat(images[0].Pix, images[1].Pix) {
			if expected := math.Floor(min(max(127.5*float64(decoded.Data[i])+127.5, 0), 255)); float64(level) != expected {
				t.Fatalf("%g became level %d, expected %g", decoded.Data[i], level, expected)
			}
		}

		assertMatchesGolden(t, "features", must(nn.Evaluate(d.backend, d.aligner.Forward(nn.NewGraph().Input(&d.latents), &d.batch))).Data...)
		d.parts[0].Task.(*task).examples.buildTargets(&pixels, e.Pictures, d.size)
		features := d.vae.EncodeFeatures(nn.NewGraph().Input(&pixels), d.size, &d.batch.Queries)
		assertMatchesGolden(t, "moments", must(nn.Evaluate(d.backend, d.vae.Posterior.ComputeMoments(features, d.latentSize))).Data...)
	}
}

func TestLossesAndGradientsMatchPyTorch(t *testing.T) {
	for _, microBatchSize := range []int{2, 1} {
		d := must(newTestDecoder(t, newGoldenOptions()))
		d.microBatchSize = microBatchSize
		vae := d.newVAEPart(d.parts[0].Task.(*task).examples)
		// The aligner runs first, so it must not change the VAE's gradients.
		for _, part := range []plugins.Part{d.parts[0], vae} {
			part.Task.(*task).noise = func(uint64, int) [][2]float32 { return readGoldenNoise("noise") }
			for name, term := range must(part.Task.Learn(readGoldenExamples())) {
				assertMatchesGolden(t, part.Name+"."+name, float32(term))
			}
			grads := make([]float32, part.Weights.(*nn.Arena).Grads.Len())
			requireNoError(t, part.Weights.TakeGradients(grads))
			for _, tensor := range part.Weights.Tensors() {
				name := part.Name + ".grad." + tensor.Name
				// Softmax is invariant to the key bias, so that gradient is only rounding error.
				scale := findMaxAbs(readGoldenValues(strings.NewReplacer("k_proj.bias", "k_proj.weight", "to_k.bias", "to_k.weight").Replace(name)))
				assertClose(t, name, grads[:tensor.Len()], readGoldenValues(name), scale)
				grads = grads[tensor.Len():]
			}
		}
	}
}

func TestShardGradientsSumToFullBatch(t *testing.T) {
	d := must(newTestDecoder(t, newGoldenOptions()))
	whole := readGoldenExamples()
	for _, part := range []plugins.Part{d.parts[0], d.newVAEPart(d.parts[0].Task.(*task).examples)} {
		trainShards := func(shards ...engine.Range) (loss float32, grads []float32) {
			for _, shard := range shards {
				e := plugins.Examples{Pictures: whole.Pictures, Share: shard, Latents: whole.Latents[shard.Start:shard.End], Seed: 3}
				for _, term := range must(part.Task.Learn(e)) {
					loss += float32(term)
				}
			}
			grads = make([]float32, part.Weights.(*nn.Arena).Grads.Len())
			requireNoError(t, part.Weights.TakeGradients(grads))
			return loss, grads
		}
		expectedLoss, expectedGrads := trainShards(engine.Range{End: 2})
		loss, grads := trainShards(engine.Range{End: 1}, engine.Range{Start: 1, End: 2})
		assertClose(t, part.Name+"'s loss", []float32{loss}, []float32{expectedLoss}, expectedLoss)
		assertClose(t, part.Name+"'s gradient", grads, expectedGrads, findMaxAbs(expectedGrads))
	}
}

func TestLatentLossMatchesPyTorchAtFloorAndClamps(t *testing.T) {
	for _, name := range []string{"near", "far"} {
		s := latentSampler{noise: readGoldenNoise(name + ".noise")}
		predicted := readGoldenMatrix(name + ".predicted")
		grad := engine.NewMatrix(predicted.Rows, predicted.Cols)
		count := float32(len(s.noise))
		assertMatchesGolden(t, name+".loss", float32(s.computeLatentError(grad, []engine.Matrix{predicted, readGoldenMatrix(name + ".truth")}))/count)
		for i, expected := range readGoldenValues(name + ".grad") {
			assertClose(t, name+".grad", []float32{grad.Data[i] / count}, []float32{expected}, max(expected, -expected, 1e-4))
		}
	}
}

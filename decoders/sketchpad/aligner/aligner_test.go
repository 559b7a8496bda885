package aligner

import (
	"math"
	"slices"
	"testing"

	"sketchlab/decoders/sketchpad/vae"
	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
)

var sdxlVAE = vae.Config{BlockChannels: []int{128, 256, 512, 512}, Layers: 2, LatentChannels: 4, Groups: 32, Attention: true}

// The counts are those of the authors' modules, with Qwen's latents.
func TestParameterCountMatchesPaper(t *testing.T) {
	s := models.NewSource(nil) // it has no weights, and so allocates none
	count := 0
	New(s, Config{LatentSize: 1280, Queries: 784, HiddenSize: 512, Layers: 12, Heads: 8, IntermediateSize: 3072, Positions: 32768})
	vae.NewPosterior(s.In("conv_out"), s.In("quant_conv"), sdxlVAE)
	for _, p := range s.Params() {
		count += p.Value.Len()
	}
	if count != 131_512_912 || len(s.Params()) != 612 {
		t.Errorf("got %d parameters in %d tensors, expected 131512912 in 612", count, len(s.Params()))
	}
}

func TestInitialGainsMatchPaper(t *testing.T) {
	b := cpu.New()
	defer b.Close()
	a := New(models.NewSource(b).Seeded(1), Config{LatentSize: 2, Queries: 1, HiddenSize: 36, Layers: 12, Heads: 1, IntermediateSize: 36, Positions: 3})
	encoder, decoder := a.encoder.layers[3], a.decoder.layers[3]
	for layer, gain := range map[*models.Linear]float64{
		encoder.up: 1.9484, encoder.self.value: 1.9484, encoder.self.key: 1,
		decoder.down: 1.8930, decoder.self.output: 1.8930, decoder.cross.value: 1,
	} {
		values := make([]float32, layer.Weight.Value.Len())
		b.Read(values, layer.Weight.Value)
		if got := 6 * float64(slices.Max(values)); math.Abs(got/gain-1) > 0.01 {
			t.Errorf("%s has a gain of %g, expected %g", layer.Weight.Name, got, gain)
		}
	}
}

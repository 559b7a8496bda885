//go:build python

package main

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/randommodel"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-folder" { // sketchlab's trial
		main()
		return
	}
	m.Run()
}

// newToyWorkloads returns a small version of a workload of each kind.
func newToyWorkloads() map[string]computation {
	model := qwen{TransformerSize: transformerSize{HiddenSize: 128, IntermediateSize: 128, Layers: 2, Heads: 4}, KVHeads: 2, VocabSize: 512, Tower: minimalTower}
	vit := randommodel.ViT{TransformerSize: minimalTower, ImageSize: 84}
	return map[string]computation{
		"sweep": &sweep{
			study: study{Model: model, Side: 56, Items: 2}, Encoder: vit,
			Samples: 6, Batch: 2, Thought: 4, Response: 24, Tokens: []int{2, 4}, Weights: []float64{0.5},
		},
		"evaluate":             &evaluation{study: study{Model: model, Side: 56, Items: 8}, Shortest: 2, Longest: 20, Unbatched: 2},
		"train self-fed":       &training{Model: model, Passes: 2, Sequences: 2, Length: 12, Supervised: 5, Latents: 3, Repeats: 3},
		"train LoRA 0.5B":      &training{Model: model, Passes: 1, Sequences: 2, Length: 12, Supervised: 5, Rank: 2, Repeats: 3},
		"decode tiny, latent":  &generation{Model: model, Prompt: 4, Response: 4, Latent: true, Repeats: 1},
		"decode tiny, batch 8": &decoding{Model: model, Batch: 2, Prompt: 4, Response: 6, Repeats: 1},
		"encode clip":          &encoding{ViT: randommodel.ViT{TransformerSize: minimalTower, CLIP: true, ImageSize: 84}, Repeats: 1},
		"prefill 0.5B":         &prefill{Model: model, Rows: 3, Cols: 5, Repeats: 1},
	}
}

func TestBaselinesAgreeWithSketchlab(t *testing.T) {
	b, err := newHarness(options{python: cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), device: "cpu", rounds: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(b.dir)
	b.limits = hardwareLimits{Products: throughputs{sketchlabName: 1e11}, Reads: throughputs{sketchlabName: 1e10}, BF16: 1e11}
	all := listWorkloads()
	for name, toy := range newToyWorkloads() {
		t.Run(name, func(t *testing.T) {
			w := all[slices.IndexFunc(all, func(w workload) bool { return w.Name == name })]
			w.Work = toy
			w.implementations = slices.DeleteFunc(slices.Clone(w.implementations), func(k implementation) bool { return k.name == llamaCPP })
			for i, k := range w.implementations {
				w.implementations[i].settings, w.implementations[i].extraSettings = k.settings[:1], nil
			}
			c, err := b.compareWorkload(t.Context(), w)
			if err != nil {
				t.Fatal(err)
			}
			var report strings.Builder
			if err := cmp.Or(c.writeReport(&report), c.checkOutputs()); err != nil {
				t.Error(err)
			}
			t.Log(&report)
		})
	}
}

package render

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/optim"
	"sketchlab/engine/picture"
	"sketchlab/internal/parttrain"
	"sketchlab/plugins"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSmallOptions returns the small preset's options, with overrides.
func newSmallOptions(overrides plugins.Options) plugins.Options {
	o := plugins.Options{}
	for _, option := range Options {
		o[option.Name] = option.Default
	}
	o["sketch_preset"] = "small"
	maps.Copy(o, overrides)
	return o
}

// newTestDecoder returns a decoder for 2 × 2 tokens of four latents.
func newTestDecoder(t *testing.T, overrides plugins.Options) (*Decoder, error) {
	b := cpu.New()
	t.Cleanup(b.Close)
	return New(b, newSmallOptions(overrides), plugins.Setup{FeatureWidth: 24, LatentWidth: 6, Seed: 1}, plugins.Grid{Rows: 2, Cols: 2})
}

// generateSquares returns 8 × 8 images in which each latent is a black or white square.
func generateSquares(seed uint64, count int) plugins.Examples {
	e := plugins.Examples{Seed: seed}
	r := rand.New(rand.NewPCG(seed, 9))
	for range count {
		p, latents := picture.New(8, 8), engine.NewMatrix(16, 6)
		for i := range latents.Rows {
			latents.Row(i)[r.IntN(2)] = 2
		}
		for i := range p.Pix {
			x, y := i/3%8/2, i/3/8/2
			p.Pix[i] = uint8(127.5 * latents.Row(4*(y/2*2+x/2) + y%2*2 + x%2)[0])
		}
		e.Pictures = append(e.Pictures, p)
		e.Latents = append(e.Latents, latents)
	}
	return e
}

func TestSmallPresetTrainsToExactBlackAndWhite(t *testing.T) {
	const steps = 200
	o := plugins.Options{"sketch_side": 8, "vae_widths": "16, 32"}
	d := must(newTestDecoder(t, o))
	for i, remote := range d.Parts() {
		if expected := PartNames(newSmallOptions(o))[i]; remote.Name != expected {
			t.Fatalf("part %d is %s, expected %s", i, remote.Name, expected)
		}
		part := must(core.NewPart(d.backend, remote))
		trainer := parttrain.New(part, optim.Config{
			Groups: []optim.ParamGroup{{Params: part.Params, LearningRate: 5e-3}}, Steps: steps, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8, Clip: 1,
		})
		for step := range uint64(steps) {
			_, _, err := trainer.Step(generateSquares(step, 4))
			requireNoError(t, err)
		}
		trainer.Close()
	}
	unseen := generateSquares(steps, 20)
	mismatches := 0
	batched := must(d.Render(unseen.Latents))
	for i, p := range batched {
		for j, level := range p.Pix {
			if level != unseen.Pictures[i].Pix[j] {
				mismatches++
			}
		}
	}
	if all := len(batched) * len(batched[0].Pix); mismatches > all/20 {
		t.Errorf("%d of %d levels are not exact", mismatches, all)
	}
	d.microBatchSize = 3
	if !reflect.DeepEqual(must(d.Render(unseen.Latents)), batched) {
		t.Error("a sketch depends on the others in its micro-batch")
	}
}

func TestExamplesDependOnSeedAndDatasetFraction(t *testing.T) {
	offered := generateSquares(0, 40).Pictures
	for fraction, expected := range map[float64][2]int{0: {0, 0}, 0.5: {12, 28}, 1: {40, 40}} {
		task := must(newTestDecoder(t, plugins.Options{"sketch_share": fraction})).Parts()[0].Task
		datasetCount := 0
		chosen := must(task.Examples(1, offered))
		for i := range offered {
			if chosen[i].Width == offered[i].Width {
				datasetCount++
			}
		}
		if datasetCount < expected[0] || datasetCount > expected[1] {
			t.Errorf("sketch_share=%g: got %d of 40 dataset images, expected %d to %d", fraction, datasetCount, expected[0], expected[1])
		}
		if !reflect.DeepEqual(chosen, must(task.Examples(1, offered))) || fraction < 1 && reflect.DeepEqual(chosen, must(task.Examples(2, offered))) {
			t.Errorf("sketch_share=%g: examples are not a function of the seed", fraction)
		}
	}
}

func TestRollImageWrapsAround(t *testing.T) {
	newGrayImage := func(levels ...uint8) *picture.RGB {
		p := picture.New(3, 2)
		for i := range p.Pix {
			p.Pix[i] = levels[i/3]
		}
		return p
	}
	if got := rollImage(newGrayImage(1, 2, 3, 4, 5, 6), 1, 1); !reflect.DeepEqual(got, newGrayImage(5, 6, 4, 2, 3, 1)) {
		t.Errorf("got %v", got.Pix)
	}
}

func TestNewRejectsInvalidOptionsAndFiles(t *testing.T) {
	withGolden := func(name string, value any) plugins.Options {
		o := newGoldenOptions()
		o[name] = value
		return o
	}
	withConfig := func(old, replacement string) plugins.Options {
		dir := copyVAEWithLegacyNames(t)
		path := filepath.Join(dir, "config.json")
		requireNoError(t, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), old, replacement, 1)), 0o644))
		return plugins.Options{"vae": dir}
	}
	for expected, o := range map[string]plugins.Options{
		"sketch_side must be from 1":                   {"sketch_side": -4},
		"sketch_side must be a multiple of 4":          {"sketch_side": 18},
		"sketch_share must be from 0 to 1":             {"sketch_share": 50.0},
		"vae_widths must be numbers":                   {"vae_widths": "16;32"},
		"vae_widths must be multiples of 4":            {"vae_widths": "16,30"},
		"vae_widths is for a VAE that is trained":      {"vae_widths": "16", "sketch_preset": "paper"},
		"aligner_heads must divide":                    {"aligner_heads": 5},
		"sketch_checkpoint needs vae":                  {"sketch_checkpoint": "testdata/decoder.ckpt"},
		"testdata: no Quick, Draw! files":              {"quickdraw": "testdata"},
		"aligner_layers is 1, but":                     withGolden("aligner_layers", 1),
		`no tensor "encoder_proj.layers.2`:             withGolden("aligner_layers", 3),
		`"encoder_query" has shape [25 8]`:             withGolden("sketch_side", 16),
		"golden.safetensors: not a whole checkpoint":   withGolden("sketch_checkpoint", "testdata/golden.safetensors"),
		`config.json: _class_name "AutoencoderTiny"`:   withConfig("AutoencoderKL", "AutoencoderTiny"),
		"config.json: block_out_channels must be mult": withConfig(`"norm_num_groups": 2`, `"norm_num_groups": 4`),
	} {
		if _, err := newTestDecoder(t, o); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if _, err := must(newTestDecoder(t, nil)).Render([]engine.Matrix{engine.NewMatrix(3, 24)}); err == nil {
		t.Error("a sketch that lacks a token was rendered")
	}
}

func TestFingerprintFollowsContent(t *testing.T) {
	copied := t.TempDir()
	requireNoError(t, os.CopyFS(copied, os.DirFS("testdata/vae")))
	drawings := func(x string) string {
		dir := t.TempDir()
		requireNoError(t, os.WriteFile(filepath.Join(dir, "dot.ndjson"), []byte(`{"drawing": [[[`+x+`], [1]]]}`), 0o644))
		return dir
	}
	var fingerprints []string
	for _, o := range []plugins.Options{
		{"vae": copied}, {"vae": "testdata/vae"}, {"vae": copyVAEWithLegacyNames(t)}, newGoldenOptions(), {"quickdraw": drawings("1")}, {"quickdraw": drawings("2")}, nil,
	} {
		fingerprints = append(fingerprints, must(Fingerprint(newSmallOptions(o))))
	}
	if fingerprints[0] != fingerprints[1] || len(slices.Compact(slices.Sorted(slices.Values(fingerprints)))) != len(fingerprints)-1 {
		t.Errorf("only the first two should be equal: %q", fingerprints)
	}
}

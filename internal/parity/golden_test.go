package parity

import (
	"encoding/json/v2"
	"math"
	"os"
	"path/filepath"
	"testing"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/internal/backbone"
	_ "sketchlab/internal/backbone/families"
	"sketchlab/plugins"
)

const (
	checkpoints = "../../testdata/models"
	// tolerance bounds the maxValue error, relative to the maxValue expected value.
	tolerance = 1e-4
)

// golden is transformers' outputs for one checkpoint.
type golden struct {
	Prompts []prompt
	Traces  []struct {
		Steps  []string // a sketch is empty
		Answer string
		IDs    []int32
	}
	Reports []struct{ Text, Latent, GradNorm float64 }
	Hybrid  []struct {
		Tokens []int32
		Forced []bool
	}
	Grid      plugins.Grid
	Generated []int32 `json:"drawn"`
	tensors   *weights.Checkpoint
}

type prompt struct {
	System, Text string
	Images       []string `json:"pictures"`
	MaxTokens    int
	IDs, Greedy  []int32
	Positions    []engine.Position
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readGolden(t *testing.T, dir string) *golden {
	g := &golden{tensors: must(weights.OpenFile(filepath.Join(dir, "golden.safetensors")))}
	t.Cleanup(func() { g.tensors.Close() })
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "golden.json"))), g, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	return g
}

func (g *golden) readTensor(name string) []float32 { return must(g.tensors.Tensor(name)).Float32s() }

// assertClose fails the test unless got is within the tolerance of expected.
func assertClose[T float32 | float64](t *testing.T, what string, got, expected []T) {
	t.Helper()
	if len(got) != len(expected) {
		t.Fatalf("%s: %d values, expected %d", what, len(got), len(expected))
	}
	var maxError, maxValue float64
	for i := range expected {
		maxError = max(maxError, math.Abs(float64(got[i]-expected[i])))
		maxValue = max(maxValue, math.Abs(float64(expected[i])))
	}
	t.Logf("%s: relative error %.1e", what, maxError/maxValue)
	if !(maxError <= tolerance*maxValue) {
		t.Errorf("%s differs from transformers", what)
	}
}

func loadImages(names ...string) (all []*picture.RGB) {
	for _, name := range names {
		all = append(all, must(picture.Open(filepath.Join(checkpoints, "pictures", name+".png"))))
	}
	return all
}

// configurePlugin makes a plugin's implementation, with defaults for unset options.
func configurePlugin[T any](p plugins.Plugin, options plugins.Options) T {
	complete := plugins.Options{}
	for _, o := range p.Options {
		complete[o.Name] = o.Default
		if options[o.Name] != nil {
			complete[o.Name] = options[o.Name]
		}
	}
	return must(p.New(complete)).(T)
}

func openBackbone(t *testing.T, c backbone.Config) (*backbone.Backbone, *core.Model) {
	backend := cpu.New()
	b := must(backbone.Open(backend, c))
	t.Cleanup(func() {
		backend.Close()
		b.Close()
	})
	return b, b.NewModel(plugins.Targets{})
}

func (p prompt) buildSequence(b *backbone.Backbone) plugins.Sequence {
	var features []plugins.Features
	if len(p.Images) > 0 {
		features = must(must(b.Tower(backbone.ImageLimits{MaxTokens: p.MaxTokens})).Encode(loadImages(p.Images...)))
	}
	return must(b.BuildPrompt(p.System, p.Text, features))
}

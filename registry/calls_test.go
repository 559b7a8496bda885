package registry

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/decoders/skila"
	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
)

var specialIDs = []int32{7, 8, 9}

func newRampMatrix(rows, cols, period int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	for i := range m.Data {
		m.Data[i] = float32(i % period)
	}
	return m
}

func TestEncoder(t *testing.T) {
	r, _ := newRegistry(t)
	large := newImages(3)
	for _, p := range large {
		p.Width, p.Height, p.Pix = 3000, 1000, append(p.Pix[:1], make([]uint8, 9e6-1)...)
	}
	for name, test := range map[string]struct {
		featureSize int
		images      []*picture.RGB
	}{
		"none":              {4, nil},
		"small":             {4, newImages(3)},
		"several requests":  {4, large},
		"several responses": {1 << 17, newImages(5)},
	} {
		got := must(must(r.StartEncoder(t.Context(), newFakeSpec("", "feature_size", test.featureSize))).Encode(test.images))
		if len(got) != len(test.images) {
			t.Fatalf("%s: features for %d images", name, len(got))
		}
		for i, f := range got {
			p, data := test.images[i], f.Tokens.Data
			if f.Grid != (plugins.Grid{Rows: 2, Cols: 8}) || f.Tokens.Cols != test.featureSize ||
				data[0] != float32(i) || f.Summary[0] != float32(i) || data[len(data)-1] != float32(p.Width-p.Height) {
				t.Errorf("%s: image %d has the wrong features", name, i)
			}
		}
	}
}

func TestLossMatchesItsImplementationConcurrently(t *testing.T) {
	r, _ := newRegistry(t)
	remote := must(r.StartLoss(t.Context(), Spec{Name: "mse"}))
	local := must(mse.Plugin.New(nil)).(plugins.Loss)
	var calls sync.WaitGroup
	for _, rows := range []int{1, 2, 3, 4, 2500} { // the last takes two messages
		calls.Go(func() {
			predictions, targets := newRampMatrix(rows, 1024, 7), newRampMatrix(rows, 1024, 11)
			got, expected := must(remote.Compare(predictions, targets)), must(local.Compare(predictions, targets))
			if !cmp.Equal(got, expected, cmp.Comparer(slices.Equal[[]float32])) {
				t.Errorf("%d rows: the comparisons differ, with sums %g and %g", rows, got.Sum, expected.Sum)
			}
		})
	}
	calls.Wait()

	diverged := engine.Matrix{Rows: 1, Cols: 1, Data: []float32{nan}}
	if c, err := remote.Compare(diverged, diverged); err != nil || !math.IsNaN(c.Sum) {
		t.Errorf("NaN arguments give %g, %v; expected NaN and no error", c.Sum, err)
	}
}

func TestDecoderMatchesItsImplementation(t *testing.T) {
	r, _ := newRegistry(t)
	remote := must(r.StartDecoder(t.Context(), Spec{Name: "skila", Options: map[string]any{
		"tokens": int64(2), "feed": "target", "standardize": true, "projector": "frozen",
	}}))
	local := must(skila.Plugin.New(remote.Options())).(plugins.Decoder)
	samples := []plugins.Sample{{Steps: []plugins.Step{{Thought: "é"}, {Sketch: true}, {Sketch: true}}, Answer: "a"}, {}}
	var states []plugins.State
	for n := range 5 {
		states = append(states, plugins.State{Latents: n, Hidden: []float32{1, float32(n)}, Token: plugins.NoToken})
	}
	states = append(states, plugins.State{Latents: 2, Token: 9}, plugins.State{Close: true})
	results := func(d plugins.Decoder) []any {
		return []any{d.Method(), must(d.Layout(specialIDs, samples)), must(d.Step(specialIDs, states))}
	}
	if diff := cmp.Diff(results(local), results(remote)); diff != "" {
		t.Errorf("(-local +remote):\n%s", diff)
	}

	response := must(remote.Layout(specialIDs, []plugins.Sample{{Answer: "a\xffb"}}))[0]
	if got := response[0].(*plugins.Text).Plain; got != "<answer>a\uFFFDb</answer>" {
		t.Errorf("got %q, expected U+FFFD for the invalid byte", got)
	}
}

func TestInvalidResponsesAreRejected(t *testing.T) {
	r, _ := newRegistry(t)
	for name, test := range map[string]struct {
		call           func(Spec) (any, error)
		expectedErrors map[string]string
	}{
		"encoder": {
			func(s Spec) (any, error) { return must(r.StartEncoder(t.Context(), s)).Encode(newImages(2)) },
			map[string]string{
				"count":        "encoder fake: returned features for 1 images, expected 2",
				"grid":         "image 1: tokens of a 3×8 grid: shape is [16, 64], expected [24, 64]",
				"empty":        "grid=0×0",
				"data":         "the data has 1023 values",
				"feature_size": "feature size is 3, expected 64",
				"summary":      "summary has 63 values",
				"nan":          `a value is NaN or infinite; last output: "dividing"`,
				"error":        "encoder fake: first line second line",
			},
		},
		"loss": {
			func(s Spec) (any, error) {
				return must(r.StartLoss(t.Context(), s)).Compare(newRampMatrix(2, 3, 5), newRampMatrix(2, 3, 4))
			},
			map[string]string{"sum": "infinite", "nan": "NaN", "shape": "loss fake: gradient of the targets: shape is [0, 0], expected [2, 3]"},
		},
		"layout": {
			func(s Spec) (any, error) {
				return must(r.StartDecoder(t.Context(), s)).Layout(specialIDs, []plugins.Sample{{Steps: []plugins.Step{{Sketch: true}}}})
			},
			map[string]string{
				"count":     "decoder fake: returned layouts for 0 samples, expected 1",
				"image":     "cannot render",
				"both":      "not both",
				"id":        "token ID=-1",
				"no steps":  "steps=0",
				"steps":     "steps=5, but the method's targets have 4 tokens",
				"sketch":    "sketch=1 is out of range [0, 1)",
				"no sketch": "requires a sketch",
				"feed":      "unknown feed 9",
				"grid":      "2×3 grid",
			},
		},
		"step": {
			func(s Spec) (any, error) {
				return must(r.StartDecoder(t.Context(), s)).Step(specialIDs, []plugins.State{{Hidden: []float32{1, 2}, Close: true}})
			},
			map[string]string{"count": "0 actions", "token": "token=-1", "open": "close=true", "feature_size": "has 1 values", "nan": "NaN",
				"negative repeat": "repeat=-1", "repeat at end": "repeat=1; must be 0"},
		},
	} {
		for defect, expected := range test.expectedErrors {
			t.Run(name+"/"+defect, func(t *testing.T) {
				_, err := test.call(newFakeSpec(defect))
				expectError(t, err, expected)
			})
		}
	}
}

// The calls have the quickstart's sizes: batches of 32, and a hidden size of 64.

func BenchmarkStep(b *testing.B) {
	r, _ := newRegistry(b)
	d := must(r.StartDecoder(b.Context(), Spec{Name: "skila"}))
	states := make([]plugins.State, 32)
	for i := range states {
		states[i].Hidden = make([]float32, 64)
	}
	for b.Loop() {
		must(d.Step(specialIDs, states))
	}
}

func BenchmarkLayout(b *testing.B) {
	r, _ := newRegistry(b)
	d := must(r.StartDecoder(b.Context(), Spec{Name: "skila"}))
	steps := []plugins.Step{{Thought: "from a1 to c3"}, {Sketch: true}, {Thought: "a1 a2 b2 b3 c3"}}
	samples := slices.Repeat([]plugins.Sample{{Steps: steps, Answer: "D R D R"}}, 32)
	for b.Loop() {
		must(d.Layout(specialIDs, samples))
	}
}

func BenchmarkCompare(b *testing.B) {
	r, _ := newRegistry(b)
	l := must(r.StartLoss(b.Context(), Spec{Name: "mse"}))
	m := newRampMatrix(32*4, 64, 7)
	for b.Loop() {
		must(l.Compare(m, m))
	}
}

func BenchmarkEncode(b *testing.B) {
	r, _ := newRegistry(b)
	e := must(r.StartEncoder(b.Context(), newFakeSpec("")))
	batch := newImages(32)
	for b.Loop() {
		must(e.Encode(batch))
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	r, _ := newRegistry(b)
	for b.Loop() {
		must(r.StartLoss(b.Context(), Spec{Name: "mse"})).Close()
	}
}

package perceiver

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// A goldenFixture is the head of scripts/golden/perceiver.py. Its inputs are
// parameters too, so that they get gradients.
type goldenFixture struct {
	model           *Model
	backend         engine.Backend
	golden          *weights.Checkpoint
	params          []*nn.Param
	hidden, context *nn.Param
}

var goldenSpans = []Span{
	{Tokens: 4, Context: engine.Range{Start: 0, End: 4}},
	{Tokens: 4, Context: engine.Range{Start: 0, End: 8}},
	{Tokens: 3, Context: engine.Range{Start: 8, End: 8}},
}

func newGoldenFixture(t *testing.T) *goldenFixture {
	f := &goldenFixture{backend: cpu.New(), golden: must(weights.OpenFile("testdata/perceiver.safetensors"))}
	t.Cleanup(func() {
		f.backend.Close()
		f.golden.Close()
	})
	s := models.NewSource(f.backend, f.golden)
	f.model = New(s, Config{
		Input: 10, Output: 72, Rows: 2, HiddenSize: 36, Heads: 1, CrossLayers: 2, SelfLayers: 2, Prefix: 20, Positions: 30, Dropout: 0.1,
	})
	f.hidden, f.context = s.Param("hidden", nil, 11, 10), s.Param("context", nil, 8, 10)
	if s.Err() != nil {
		t.Fatal(s.Err())
	}
	f.params = s.Params()
	nn.NewArena(f.backend, f.params)
	return f
}

func (f *goldenFixture) readMatrix(name string) engine.Matrix {
	t := must(f.golden.Tensor(name))
	values := t.Float32s()
	return engine.Matrix{Rows: t.Shape[0], Cols: len(values) / t.Shape[0], Data: values}
}

func (f *goldenFixture) predictFeatures(hidden, context engine.Matrix, spans ...Span) []float32 {
	g, batch := nn.NewGraph(), f.model.NewBatch()
	for _, s := range spans {
		batch.Add(s)
	}
	return must(nn.Evaluate(f.backend, f.model.Forward(g.Input(&hidden), g.Input(&context), batch))).Data
}

func assertClose(t *testing.T, name string, got, expected []float32) {
	t.Helper()
	var maxError, maxMagnitude float64
	for i := range expected {
		maxError = max(maxError, math.Abs(float64(got[i]-expected[i])))
		maxMagnitude = max(maxMagnitude, math.Abs(float64(expected[i])))
	}
	if len(got) != len(expected) || !(maxError <= 1e-4*maxMagnitude) {
		t.Errorf("%s: %d values for %d, with a relative error of %.1e", name, len(got), len(expected), maxError/maxMagnitude)
	}
}

func TestOutputsAndGradientsMatchPyTorch(t *testing.T) {
	f := newGoldenFixture(t)
	g, batch := nn.NewGraph(), f.model.NewBatch()
	for _, s := range goldenSpans {
		batch.Add(s)
	}
	loss := nn.External{LossTerm: nn.LossTerm{Weight: 1}, Compute: func(in []engine.Matrix) (float64, []engine.Matrix, error) {
		assertClose(t, "features", in[0].Data, f.readMatrix("features").Data)
		return 0, []engine.Matrix{f.readMatrix("grad.features")}, nil
	}}
	nn.ExternalLoss(&loss, f.model.Forward(g.Param(f.hidden), g.Param(f.context), batch))
	if err := must(g.Differentiate(f.backend)).Run(); err != nil {
		t.Fatal(err)
	}
	for _, p := range f.params {
		grad := make([]float32, p.Grad.Len())
		f.backend.Read(grad, p.Grad)
		assertClose(t, "the gradient of "+p.Name, grad, f.readMatrix("grad."+p.Name).Data)
	}
}

func TestUnbatchedAndCachedOutputsMatchBatched(t *testing.T) {
	f := newGoldenFixture(t)
	hidden, context := f.readMatrix("hidden"), f.readMatrix("context")
	var unbatched, cached []float32
	first := 0
	for _, s := range goldenSpans {
		unbatched = append(unbatched, f.predictFeatures(hidden.Slice(first, first+s.Tokens), context, s)...)
		step := Span{Tokens: 1, Context: s.Context, Cache: f.model.NewCache(f.backend)}
		for range s.Tokens {
			cached = append(cached, f.predictFeatures(hidden.Slice(first, first+1), context, step)...)
			first++
			step.Context = engine.Range{}
		}
	}
	batched := f.predictFeatures(hidden, context, goldenSpans...)
	if !slices.Equal(unbatched, batched) {
		t.Error("an image depends on the others in its batch")
	}
	assertClose(t, "cached features", cached, batched)
}

func TestLongContextIsTruncatedFromTheLeft(t *testing.T) {
	f := newGoldenFixture(t)
	hidden := f.readMatrix("hidden") // 11 tokens, where the prefix holds 10
	all := f.predictFeatures(hidden.Slice(0, 2), hidden, Span{Tokens: 2, Context: engine.Range{Start: 0, End: 11}})
	if !slices.Equal(all, f.predictFeatures(hidden.Slice(0, 2), hidden, Span{Tokens: 2, Context: engine.Range{Start: 1, End: 11}})) {
		t.Error("a token that overflows the prefix affects the output")
	}
}

func TestDropoutRemovesFractionOfPrefix(t *testing.T) {
	f := newGoldenFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, tokens := range []int{10, 3} {
		const spans = 2000
		batch := f.model.NewBatch()
		for range spans {
			batch.Add(Span{Context: engine.Range{End: tokens}, Dropout: random})
		}
		for i, block := range batch.cross {
			// Exactly the dropout fraction of a full prefix is dropped.
			if kept := float64(block.keys.Len()) / float64(spans*2*tokens); math.Abs(kept-0.9) > 0.01 || tokens == 10 && kept != 0.9 {
				t.Errorf("block %d keeps %g of %d tokens", i, kept, tokens)
			}
		}
	}
}

// The counts are those of the authors' modules.
func TestParameterCountMatchesPaper(t *testing.T) {
	for expected, c := range map[int]Config{
		216_228_480: {Input: 3840, HiddenSize: 1152, Rows: 1},
		269_813_760: {Input: 3584, HiddenSize: 1280, Rows: 4},
	} {
		c.Output, c.Heads, c.CrossLayers, c.SelfLayers, c.Positions = c.Rows*c.HiddenSize, 16, 2, 8, 32768
		s := models.NewSource(nil) // it has no weights, and so allocates none
		count := 0
		New(s, c)
		for _, p := range s.Params() {
			count += p.Value.Len()
		}
		if count != expected || len(s.Params()) != 93 {
			t.Errorf("%d parameters in %d tensors, expected %d in 93", count, len(s.Params()), expected)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

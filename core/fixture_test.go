package core

import (
	"math"
	"math/rand/v2"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

const (
	vocabSize, hiddenSize, featureSize, targetSize = 12, 32, 10, 6

	stopToken, placeholder, openToken, closeToken int32 = 0, 1, 2, 3
)

type linearConnector struct{ *models.Linear }

func (linearConnector) InputSize() int                { return featureSize }
func (linearConnector) Norm(x nn.Value) nn.Value      { return x }
func (c linearConnector) Project(x nn.Value) nn.Value { return c.Forward(x) }

// newModel returns the same small model offset every call, and its parameters.
func newModel(t *testing.T) (*Model, []*nn.Param) {
	b := cpu.New()
	t.Cleanup(b.Close)
	s := models.NewSource(b).Seeded(1)
	m := &Model{
		Backend: b, MRoPE: true,
		Connector: linearConnector{models.NewLinear(s.In("connector"), featureSize, hiddenSize, true)},
		Projector: models.NewLinear(s.In("projector"), targetSize, hiddenSize, true),
		Language: models.NewLanguageModel(s, models.LanguageConfig{
			VocabSize: vocabSize, HiddenSize: hiddenSize, Layers: 2, IntermediateSize: 40, Heads: 4, KVHeads: 2, HeadSize: 8,
			Epsilon: 1e-6, QKVBias: true, Frequencies: models.RoPEFrequencies(4, 100), MRoPEAxes: []int{0, 0, 1, 2},
		}),
	}
	requireNoError(t, s.Err())
	return m, s.Params()
}

func newRandomMatrix(r *rand.Rand, rows, cols int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	for i := range m.Data {
		m.Data[i] = float32(r.NormFloat64())
	}
	return m
}

func newRandomText(r *rand.Rand, supervised bool) *plugins.Text {
	text := &plugins.Text{Supervised: supervised}
	for range 1 + r.IntN(9) {
		text.IDs = append(text.IDs, 4+r.Int32N(vocabSize-4))
	}
	return text
}

func newRandomPrompt(r *rand.Rand) (prompt plugins.Sequence) {
	for range r.IntN(3) {
		grid := plugins.Grid{Rows: 1 + r.IntN(3), Cols: 1 + r.IntN(4)}
		prompt = append(prompt, &plugins.Picture{Features: newRandomMatrix(r, grid.Len(), featureSize), Grid: grid})
	}
	return append(prompt, newRandomText(r, false))
}

// newRandomSamples returns sequences of unequal lengths, with up to three spans of
// the given kinds.
func newRandomSamples(n int, feeds ...plugins.Feed) (samples []plugins.Sequence) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		sample := newRandomPrompt(r)
		for range (i + 1) % 4 {
			span := &plugins.Span{Steps: 1 + r.IntN(4), Feed: feeds[r.IntN(len(feeds))], Sketch: plugins.NoSketch, Placeholder: placeholder}
			if span.Feed != plugins.FeedPlaceholder {
				span.Sketch, span.Targets = 0, newRandomMatrix(r, span.Steps, targetSize)
			}
			sample = append(sample, newRandomText(r, true), span)
		}
		samples = append(samples, append(sample, newRandomText(r, true)))
	}
	return samples
}

// lossFunc is a squared-error loss that passes its arguments to a test.
type lossFunc func(predictions, targets engine.Matrix)

func (f lossFunc) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	if f != nil {
		f(predictions, targets)
	}
	c := plugins.Comparison{Predictions: engine.NewMatrix(targets.Rows, targets.Cols), Targets: engine.NewMatrix(targets.Rows, targets.Cols)}
	for i, target := range targets.Data {
		d := predictions.Data[i] - target
		c.Sum += float64(d * d / hiddenSize)
		c.Predictions.Data[i], c.Targets.Data[i] = 2*d/hiddenSize, -2*d/hiddenSize
	}
	return c, nil
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// computeRelativeError returns the maxValue difference between a and b, relative to b's
// maxValue element.
func computeRelativeError(a, b []float32) float64 {
	var maxError, maxValue float64
	for i := range b {
		maxError, maxValue = max(maxError, math.Abs(float64(a[i]-b[i]))), max(maxValue, math.Abs(float64(b[i])))
	}
	return maxError / maxValue
}

// A layerConnector also adds a projection of image features to the output of each layer.
type layerConnector struct {
	Connector
	layers [2]*models.Linear
}

func (c layerConnector) ProjectLayerInputs(features nn.Value) []nn.Value {
	return []nn.Value{c.layers[0].Forward(features), c.layers[1].Forward(features)}
}

// addLayerInputs gives m a layerConnector, and returns the new parameters.
func addLayerInputs(m *Model) []*nn.Param {
	s := models.NewSource(m.Backend).Seeded(1)
	c := layerConnector{Connector: m.Connector}
	for i := range c.layers {
		c.layers[i] = models.NewLinear(s.In("layer_input.%d", i), featureSize, hiddenSize, true)
	}
	m.Connector = c
	return s.Params()
}

package core

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

var testGrid = plugins.Grid{Rows: 2, Cols: 3}

// imageDecoder is a decoder whose head gives, for each feature j, a weight times
// (element j of the hidden state + the sum of column j of the context).
type imageDecoder struct {
	plugins.Decoder
	weights, grads [featureSize]float32
	last           plugins.HeadBatch
	contexts       map[int]engine.Matrix
	generated      []float32
}

func (*imageDecoder) Tensors() []engine.Named {
	return []engine.Named{{Name: "w", Shape: []int{featureSize}}}
}
func (p *imageDecoder) Export(dst []float32) error { copy(dst, p.weights[:]); return nil }
func (p *imageDecoder) Import(src []float32) error { copy(p.weights[:], src); return nil }

func (p *imageDecoder) TakeGradients(dst []float32) error {
	copy(dst, p.grads[:])
	clear(p.grads[:])
	return nil
}

// visitTerms visits every term of the head's sums, with its index in the input.
func (p *imageDecoder) visitTerms(visit func(row, j int, context bool, offset int, term float32)) {
	row := 0
	for _, span := range p.last.Spans {
		for range span.Steps {
			for j := range featureSize {
				visit(row, j, false, row*hiddenSize+j, p.last.Hidden.Row(row)[j])
				for i := span.Context.Start; i < span.Context.End; i++ {
					visit(row, j, true, i*hiddenSize+j, p.last.Context.Row(i)[j])
				}
			}
			row++
		}
	}
}

func (p *imageDecoder) Forward(b plugins.HeadBatch) (engine.Matrix, error) {
	y := engine.NewMatrix(b.Hidden.Rows, featureSize)
	p.last = b
	p.visitTerms(func(row, j int, _ bool, _ int, term float32) { y.Row(row)[j] += p.weights[j] * term })
	p.generated = y.Data
	return y, nil
}

func (p *imageDecoder) Backward(dy engine.Matrix) (hidden, context engine.Matrix, err error) {
	hidden, context = engine.NewMatrix(dy.Rows, hiddenSize), engine.NewMatrix(p.last.Context.Rows, hiddenSize)
	p.visitTerms(func(row, j int, inContext bool, offset int, term float32) {
		p.grads[j] += dy.Row(row)[j] * term
		map[bool]engine.Matrix{false: hidden, true: context}[inContext].Data[offset] += dy.Row(row)[j] * p.weights[j]
	})
	return hidden, context, nil
}

func (p *imageDecoder) Step(_ []int32, states []plugins.State) (actions []plugins.Action, err error) {
	for _, s := range states {
		if s.Latents == 0 {
			p.contexts[s.Stream] = s.Context
		}
		context := p.contexts[s.Stream]
		y, _ := p.Forward(plugins.HeadBatch{Spans: []plugins.HeadSpan{{Steps: 1, Context: engine.Range{End: context.Rows}}}, Hidden: asRow(s.Hidden), Context: context})
		actions = append(actions, plugins.Action{Token: placeholder, Input: y.Data})
		if s.Latents == testGrid.Len() {
			actions[len(actions)-1] = plugins.Action{Token: closeToken, End: true}
		}
	}
	return actions, nil
}

func newImageModel(t *testing.T) (*Model, []*nn.Param, *imageDecoder) {
	m, params := newModel(t)
	p := &imageDecoder{contexts: map[int]engine.Matrix{}}
	for j := range p.weights {
		p.weights[j] = 0.03 * float32(j-4)
	}
	var err error
	m.Targets = plugins.Targets{Origin: plugins.InConnector, Tokens: testGrid.Len(), Grid: testGrid, Projected: true}
	m.Head, err = NewPart(m.Backend, plugins.Part{Name: "head", Weights: p, Head: p})
	requireNoError(t, err)
	return m, append(params, m.Head.Params...), p
}

// setTargets gives every span a tower's features, and the imageDecoder's grid if set.
func setTargets(samples []plugins.Sequence, tokens int, grid plugins.Grid) []plugins.Sequence {
	r := rand.New(rand.NewPCG(5, 6))
	for _, segment := range slices.Concat(samples...) {
		if span, ok := segment.(*plugins.Span); ok {
			span.Targets, span.Grid = newRandomMatrix(r, tokens, featureSize), grid
			if grid.Len() > 0 {
				span.Steps = tokens
			}
		}
	}
	return samples
}

// The step's gradient is that of the loss that it reports: through fed latents,
// pooled targets from the tower, and a head in another process.
func TestGradientMatchesFiniteDifferences(t *testing.T) {
	for name, setUp := range map[string]func() (*Model, []*nn.Param, []plugins.Sequence){
		"through latents": func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params := newModel(t)
			m.Recompute, m.BidirectionalImageAttention = true, true
			return m, params, newRandomSamples(4, plugins.FeedThrough, plugins.FeedThrough, plugins.FeedTarget)
		},
		"with layer inputs": func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params := newModel(t)
			m.Recompute = true
			return m, append(params, addLayerInputs(m)...), newRandomSamples(4, plugins.FeedThrough, plugins.FeedTarget)
		},
		"from the tower": func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params := newModel(t)
			m.Targets.Origin = plugins.FromTower
			return m, params, setTargets(newRandomSamples(4, plugins.FeedTarget), 7, plugins.Grid{})
		},
		"with a head": func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params, _ := newImageModel(t)
			return m, params, setTargets(newRandomSamples(4, plugins.FeedTarget), testGrid.Len(), testGrid)
		},
	} {
		m, params, samples := setUp()
		trainer, batches := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 0}), [][]plugins.Sequence{samples}
		_, err := trainer.runBatches(batches, true)
		requireNoError(t, err)
		for _, p := range params {
			values, grad := readParams(m, []*nn.Param{p}), readParams(m, []*nn.Param{{Value: p.Grad}})
			norm := float32(math.Sqrt(m.Backend.SumSquares(p.Grad)))
			if norm < 0.02 {
				continue // too flat for float32 differences
			}
			loss := func(step float32) float32 {
				moved := slices.Clone(values)
				for i := range moved {
					moved[i] += step * grad[i] / norm
				}
				m.Backend.Write(p.Value, moved)
				if m.Head != nil {
					requireNoError(t, m.Head.PushWeights())
				}
				r, err := trainer.Validate(batches)
				requireNoError(t, err)
				return float32(r.Loss)
			}
			if slope := (loss(2e-3) - loss(-2e-3)) / 4e-3; computeRelativeError([]float32{slope}, []float32{norm}) > 1e-2 {
				t.Errorf("%s: %s has a gradient of norm %g, but the loss has slope %g along it", name, p.Name, norm, slope)
			}
			loss(0)
		}
	}
}

func TestFeedThroughChangesGradientButNotLoss(t *testing.T) {
	step := func(feed plugins.Feed) StepMetrics {
		m, params := newModel(t)
		return trainSteps(t, newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 0}), 1, newRandomSamples(8, feed))
	}
	self, through := step(plugins.FeedSelf), step(plugins.FeedThrough)
	if math.Abs(self.Loss-through.Loss) > 1e-5 || math.Abs(self.GradNorm-through.GradNorm) < 1e-3 {
		t.Errorf("expected one loss and two gradients, got %+v and %+v", self, through)
	}
}

// Given its generated images as targets, the head predicts the same images in training.
func TestImageGenerationAgreesWithTraining(t *testing.T) {
	m, params, p := newImageModel(t)
	g := &Generator{Model: m, Decoder: p, Triggers: []int32{openToken}, BatchSize: 3}
	g.Cue = func(response []int32) bool { return len(response)%11 == 10 }
	all := newRequests(5)
	all[0].Prompt = append(all[0].Prompt, &plugins.Text{IDs: []int32{openToken}})
	var samples []plugins.Sequence
	var generated []float32
	for i, response := range generateResponses(t, g, all) {
		if i == 0 && (len(response.Spans) == 0 || response.Spans[0].Start > 0) {
			t.Error("a prompt that ends in a trigger opened no span")
		}
		sample, offset := all[i].Prompt, 0
		for _, s := range response.Spans {
			if s.Steps == testGrid.Len() {
				sample = append(sample, &plugins.Text{IDs: response.Tokens[offset:s.Start]}, &plugins.Span{Steps: s.Steps, Feed: plugins.FeedTarget, Targets: s.Latents, Grid: testGrid})
				generated = append(generated, s.Latents.Data...)
				offset = s.Start + s.Steps
			}
		}
		samples = append(samples, sample)
	}
	trainSteps(t, newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 0}), 1, samples)
	if len(generated) < 8*testGrid.Len()*featureSize || len(generated) != len(p.generated) || !(computeRelativeError(generated, p.generated) < 1e-4) {
		t.Errorf("%d generated values differ from the %d that training predicts", len(generated), len(p.generated))
	}
}

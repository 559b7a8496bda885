package sketchpad

import (
	"errors"
	"iter"
	"math/rand/v2"
	"slices"

	"sketchlab/decoders/sketchpad/perceiver"
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A head is the vision head in training. Its plan runs in a coroutine that suspends
// at the loss until the host provides the gradient, so Backward recomputes nothing.
type head struct {
	batch           *perceiver.Batch
	hidden, context differentiableInput
	plan            *nn.Plan

	// Inside the coroutine, yield returns the features and suspends until grad is set.
	yield  func(engine.Matrix, error) bool
	grad   engine.Matrix
	resume func() (engine.Matrix, error, bool) // nil unless the plan is suspended
	stop   func()
}

var errForwardCanceled = errors.New("forward pass canceled before Backward")

func newHead(b engine.Backend, m *perceiver.Model) (h *head, err error) {
	h = &head{batch: m.NewBatch(), hidden: differentiableInput{memory: b}, context: differentiableInput{memory: b}, stop: func() {}}
	h.hidden.setValue(engine.Matrix{Cols: m.Config.Input})
	h.context.setValue(engine.Matrix{Cols: m.Config.Input})
	g := nn.NewGraph()
	features := m.Forward(g.Param(&h.hidden.param), g.Param(&h.context.param), h.batch)
	nn.ExternalLoss(&nn.External{LossTerm: nn.LossTerm{Weight: 1}, Compute: h.awaitGradient}, features)
	h.plan, err = g.Differentiate(b)
	return h, err
}

func (h *head) awaitGradient(in []engine.Matrix) (float64, []engine.Matrix, error) {
	if !h.yield(in[0], nil) {
		return 0, nil, errForwardCanceled
	}
	return 0, []engine.Matrix{h.grad}, nil
}

// Forward implements [plugins.Head].
func (h *head) Forward(batch plugins.HeadBatch) (engine.Matrix, error) {
	h.stop()
	h.batch.Reset()
	for _, s := range batch.Spans {
		span := perceiver.Span{Tokens: s.Steps, Context: s.Context}
		if batch.Training {
			span.Dropout = rand.New(rand.NewPCG(s.Seed, 0))
		}
		h.batch.Add(span)
	}
	h.hidden.setValue(batch.Hidden)
	h.context.setValue(batch.Context)
	h.resume, h.stop = iter.Pull2(func(yield func(engine.Matrix, error) bool) {
		h.yield = yield
		if err := h.plan.Run(); err != nil && !errors.Is(err, errForwardCanceled) {
			yield(engine.Matrix{}, err)
		}
	})
	features, err, _ := h.resume()
	return engine.Matrix{Rows: features.Rows, Cols: features.Cols, Data: slices.Clone(features.Data)}, err
}

// Backward implements [plugins.Head].
func (h *head) Backward(grad engine.Matrix) (hidden, context engine.Matrix, err error) {
	if h.resume == nil {
		return hidden, context, errors.New("the head's Backward must follow a Forward")
	}
	h.grad = grad
	_, err, _ = h.resume()
	h.resume = nil
	return h.hidden.readGradient(), h.context.readGradient(), err
}

// A differentiableInput enters the graph as a parameter, so that it gets a gradient.
type differentiableInput struct {
	param  nn.Param
	memory engine.Memory
	buffer engine.Tensor // for the value and the gradient
}

func (in *differentiableInput) setValue(m engine.Matrix) {
	if !in.buffer.Exists() || in.buffer.Rows < 2*m.Rows {
		in.buffer.Free()
		in.buffer = in.memory.New(2*m.Rows, m.Cols)
	}
	in.param.Value, in.param.Grad = in.buffer.Slice(0, m.Rows), in.buffer.Slice(m.Rows, 2*m.Rows)
	in.memory.Write(in.param.Value, m.Data)
	in.memory.Clear(in.param.Grad)
}

func (in *differentiableInput) readGradient() engine.Matrix {
	m := engine.NewMatrix(in.param.Grad.Rows, in.param.Grad.Cols)
	in.memory.Read(m.Data, in.param.Grad)
	return m
}

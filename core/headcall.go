package core

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A headCall lists the spans of a batch that have targets, with the images before
// each. If the decoder has a head, it is that head as an op of the graph.
type headCall struct {
	input        plugins.HeadBatch
	part         *Part
	context      nn.Selection // from the batch's images (source 0) and targets (source 1)
	contextStart int          // of the current sequence
}

// addSpan records a span, given its first row among the batch's targets.
func (h *headCall) addSpan(s *plugins.Span, first int) {
	h.input.Spans = append(h.input.Spans, plugins.HeadSpan{Steps: s.Steps, Context: engine.Range{Start: h.contextStart, End: h.context.Len()}, Seed: s.Seed})
	h.context.Take(1, first, s.Steps)
}

// Forward implements [nn.Function].
func (h *headCall) Forward(in []engine.Matrix) (engine.Matrix, error) {
	h.input.Hidden, h.input.Context = in[0], in[1]
	return h.part.Head.Forward(h.input)
}

// Backward implements [nn.Function].
func (h *headCall) Backward(dy engine.Matrix) ([]engine.Matrix, error) {
	hidden, context, err := h.part.Head.Backward(dy)
	if err != nil {
		return nil, err
	}
	return append([]engine.Matrix{hidden, context}, h.part.Buffers...), h.part.PullGradients()
}

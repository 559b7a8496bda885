package sketchpad

import (
	"fmt"

	"sketchlab/decoders/sketchpad/perceiver"
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A headGenerator is the vision head in decoding, with a KV cache for each open sketch.
type headGenerator struct {
	backend engine.Backend
	model   *perceiver.Model
	caches  map[int]*perceiver.Cache // by stream

	batch           *perceiver.Batch
	hidden, context engine.Matrix
	// A sketch's first step reads its whole context, and each later step one token.
	prefill, decode forwardPlan
}

type forwardPlan struct {
	plan     *nn.Plan
	features nn.Value
}

func newHeadGenerator(b engine.Backend, m *perceiver.Model) (h *headGenerator, err error) {
	h = &headGenerator{backend: b, model: m, batch: m.NewBatch()}
	h.hidden.Cols, h.context.Cols = m.Config.Input, m.Config.Input
	for _, pass := range []*forwardPlan{&h.prefill, &h.decode} {
		g := nn.NewGraph()
		g.DecodeMode = pass == &h.decode
		pass.features = m.Forward(g.Input(&h.hidden), g.Input(&h.context), h.batch)
		if pass.plan, err = g.Compile(b, pass.features); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// predictFeatures returns the features of each state's next token. It frees the caches
// of the streams that are not among the states.
func (h *headGenerator) predictFeatures(states []plugins.State) ([][]float32, error) {
	var starting, continuing []int
	open := make(map[int]*perceiver.Cache, len(states))
	for i, s := range states {
		if s.Latents == 0 {
			open[s.Stream] = h.model.NewCache(h.backend)
			starting = append(starting, i)
			continue
		}
		if h.caches[s.Stream] == nil {
			return nil, fmt.Errorf("stream %d is at step %d of a sketch, but had no step 0", s.Stream, s.Latents)
		}
		open[s.Stream] = h.caches[s.Stream]
		continuing = append(continuing, i)
	}
	for stream, cache := range h.caches {
		if open[stream] != cache {
			cache.Free()
		}
	}
	h.caches = open

	features := make([][]float32, len(states))
	if err := h.runPlan(h.prefill, features, states, starting); err != nil {
		return nil, err
	}
	return features, h.runPlan(h.decode, features, states, continuing)
}

// runPlan sets features[i] for each i in indices.
func (h *headGenerator) runPlan(pass forwardPlan, features [][]float32, states []plugins.State, indices []int) error {
	if len(indices) == 0 {
		return nil
	}
	h.batch.Reset()
	h.hidden.Reset()
	h.context.Reset()
	for _, i := range indices {
		s := states[i]
		start := h.context.Rows
		h.hidden.Append(s.Hidden)
		h.context.Append(s.Context.Data)
		h.batch.Add(perceiver.Span{Tokens: 1, Context: engine.Range{Start: start, End: h.context.Rows}, Cache: h.caches[s.Stream]})
	}
	if err := pass.plan.Run(); err != nil {
		return err
	}
	var result engine.Matrix
	pass.plan.Read(&result, pass.features)
	for row, i := range indices {
		features[i] = result.Row(row)
	}
	return nil
}

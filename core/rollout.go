package core

import (
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A rollout is the decoding state of a training sequence with self-fed spans.
type rollout struct {
	sequence  plugins.Sequence
	positions []engine.Position // of the tokens not yet in cache
	cache     *nn.KVCache
	spanIndex int             // of the current span, or -1 before the first
	latents   []engine.Matrix // by segment
}

// rollOut returns the inputs of every self-fed span, by sequence and segment: the
// hidden state before each step, exactly as in decoding.
func (r *cachedRunner) rollOut(sequences []plugins.Sequence) ([][]engine.Matrix, error) {
	latents := make([][]engine.Matrix, len(sequences))
	var active []*rollout
	for i, sequence := range sequences {
		latents[i] = make([]engine.Matrix, len(sequence))
		if slices.ContainsFunc(sequence, func(s plugins.Segment) bool { return hasFeed(s, plugins.FeedSelf) }) {
			o := &rollout{sequence: sequence, cache: r.acquireCache(), spanIndex: -1, latents: latents[i]}
			o.positions, _ = sequence.Positions(r.batch.model.MRoPE)
			defer r.releaseCache(o.cache)
			active = append(active, o)
		}
	}
	for len(active) > 0 {
		for _, o := range active {
			r.addUntilNextSpan(o)
		}
		if err := r.fillSpans(slices.Clone(active)); err != nil {
			return nil, err
		}
		active = slices.DeleteFunc(active, func(o *rollout) bool { return !slices.ContainsFunc(o.sequence[o.spanIndex+1:], isSelfFed) })
	}
	return latents, nil
}

func isSelfFed(s plugins.Segment) bool {
	return hasFeed(s, plugins.FeedSelf) || hasFeed(s, plugins.FeedThrough)
}

func hasFeed(segment plugins.Segment, feed plugins.Feed) bool {
	span, ok := segment.(*plugins.Span)
	return ok && span.Feed == feed && span.Steps > 0
}

func (r *cachedRunner) addUntilNextSpan(o *rollout) {
	firstRow := r.batch.rowCount()
	if o.spanIndex >= 0 {
		r.batch.addLatents(o.lastLatent())
	}
	for o.spanIndex++; !isSelfFed(o.sequence[o.spanIndex]); o.spanIndex++ {
		r.batch.addSegment(o.sequence[o.spanIndex], engine.Matrix{})
	}
	o.latents[o.spanIndex].Cols = r.batch.latents.Cols
	r.endSequence(o.cache, o.popPositions(r.batch.rowCount()-firstRow)...)
}

// fillSpans prefills the batch, then feeds each hidden state back until every span is full.
func (r *cachedRunner) fillSpans(open []*rollout) error {
	for p := r.prefill; len(open) > 0; p = r.decode {
		hidden, err := r.runBatch(p)
		if err != nil {
			return err
		}
		for i, o := range open {
			o.latents[o.spanIndex].Append(hidden.Row(i))
		}
		open = slices.DeleteFunc(open, func(o *rollout) bool { return o.latents[o.spanIndex].Rows == o.sequence[o.spanIndex].Len() })
		for _, o := range open {
			r.batch.addLatents(o.lastLatent())
			r.endSequence(o.cache, o.popPositions(1)...)
		}
	}
	return nil
}

func (o *rollout) lastLatent() engine.Matrix {
	span := o.latents[o.spanIndex]
	return asRow(span.Row(span.Rows - 1))
}

func (o *rollout) popPositions(count int) (positions []engine.Position) {
	positions, o.positions = o.positions[:count], o.positions[count:]
	return positions
}

package core

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// The sources of a row's input embedding.
const (
	fromTokens = iota
	fromImages
	fromLatents
	fromTargets
	fromHidden // of the previous pass
)

// A batch is sequences, or their next tokens, packed without padding. Plans hold
// pointers into it, so it is refilled and never copied.
type batch struct {
	model          *Model
	layerConnector LayerConnector // may be nil
	// One pass covers whole sequences, unless gradients must flow through a latent:
	// that starts another pass, whose input is a hidden state of the previous one.
	passes  []*pass
	current *pass

	tokens                     nn.Selection
	features, latents, targets engine.Matrix
	pooledRanges               []engine.Range // each step's rows of targets
	err                        error          // for the first invalid input
}

// A pass is one forward pass of the language model.
type pass struct {
	sequences   models.Batch
	rows        nn.Selection   // each row's embedding, in one of the sources
	layerRows   nn.Selection   // each row's layer input: zero (source 0) or an image token's (source 1)
	imageRanges []engine.Range // of the current sequence
}

// batchValues are a batch's values in a graph.
type batchValues struct {
	images, rawTargets, targets nn.Value
	hidden                      []nn.Value // the output rows of each pass
}

func newBatch(m *Model) *batch {
	b := &batch{model: m}
	b.layerConnector, _ = m.Connector.(LayerConnector)
	b.features.Cols = m.Connector.InputSize()
	b.latents.Cols = m.Language.HiddenSize()
	b.targets.Cols = m.targetSize()
	b.selectPass(0)
	return b
}

// forward adds the embeddings and passCount passes of the language model to g.
func (b *batch) forward(g *nn.Graph, passCount int) (v batchValues) {
	m := b.model
	tokens := m.Language.Embed(g, &b.tokens)
	latents := g.Input(&b.latents)
	features := g.Input(&b.features)
	v.images = m.embedFeatures(features)
	if b.targets.Cols > 0 {
		v.rawTargets = g.Input(&b.targets)
		v.targets = m.embedTargets(v.rawTargets, &b.pooledRanges)
	}
	var imageInputs []nn.Value
	if b.layerConnector != nil {
		imageInputs = b.layerConnector.ProjectLayerInputs(features)
	}
	var hidden nn.Value
	past := models.PastKV{}
	for _, p := range b.passes[:passCount] {
		var layerInputs []nn.Value
		for _, input := range imageInputs {
			layerInputs = append(layerInputs, nn.Gather(&p.layerRows, g.Input(new(engine.NewMatrix(1, input.Cols()))), input))
		}
		hidden = m.Language.ForwardWithPast(nn.Gather(&p.rows, tokens, v.images, latents, v.targets, hidden), layerInputs, &p.sequences, past)
		v.hidden = append(v.hidden, hidden)
	}
	return v
}

// selectPass makes pass i the one that rows are added to.
func (b *batch) selectPass(i int) {
	if i == len(b.passes) {
		b.passes = append(b.passes, new(pass))
	}
	b.current = b.passes[i]
}

func (b *batch) rowCount() int { return b.current.rows.Len() }

func (b *batch) reset() {
	for _, p := range b.passes {
		p.sequences.Reset()
		p.rows.Reset()
		p.layerRows.Reset()
	}
	b.tokens.Reset()
	b.features.Reset()
	b.latents.Reset()
	b.targets.Reset()
	b.pooledRanges = b.pooledRanges[:0]
	b.err = nil
}

// addRows appends rows [first, first+count) of a source to the current pass.
func (b *batch) addRows(source, first, count int) {
	b.current.rows.Take(source, first, count)
	switch {
	case b.layerConnector == nil:
	case source == fromImages:
		b.current.layerRows.Take(1, first, count)
	default:
		for range count {
			b.current.layerRows.Take(0, 0, 1)
		}
	}
}

// addSegment appends a segment. rolledOut holds the inputs of a self-fed span.
func (b *batch) addSegment(segment plugins.Segment, rolledOut engine.Matrix) {
	switch s := segment.(type) {
	case *plugins.Text:
		b.addTokens(s.IDs...)
	case *plugins.Picture:
		b.current.imageRanges = append(b.current.imageRanges, engine.Range{Start: b.rowCount(), End: b.rowCount() + s.Len()})
		b.addFeatures(s.Features)
	case *plugins.Span:
		switch firstTarget := b.addTargets(s); s.Feed {
		case plugins.FeedSelf:
			b.addLatents(rolledOut)
		case plugins.FeedTarget:
			b.addRows(fromTargets, firstTarget, s.Steps)
		case plugins.FeedPlaceholder:
			for range s.Steps {
				b.addTokens(s.Placeholder)
			}
		}
	}
}

func (b *batch) addTokens(ids ...int32) {
	b.addRows(fromTokens, b.tokens.Len(), len(ids))
	vocabSize := b.model.Language.VocabSize()
	for _, id := range ids {
		if b.err == nil && (id < 0 || int(id) >= vocabSize) {
			b.err = fmt.Errorf("token %d is outside the model's vocabulary of %d", id, vocabSize)
		}
		b.tokens.Take(0, int(id), 1)
	}
}

func (b *batch) addFeatures(m engine.Matrix) {
	b.addRows(fromImages, b.appendInput(&b.features, m, m.Rows, "image features"), m.Rows)
}

func (b *batch) addLatents(m engine.Matrix) {
	b.addRows(fromLatents, b.appendInput(&b.latents, m, m.Rows, "latents"), m.Rows)
}

// addTargets returns the row of the span's first embedded target.
func (b *batch) addTargets(s *plugins.Span) (first int) {
	first = len(b.pooledRanges)
	if s.Sketch == plugins.NoSketch && s.Feed != plugins.FeedTarget {
		return first
	}
	rowCount := s.Steps
	if b.model.Targets.Origin == plugins.FromTower {
		rowCount = max(rowCount, s.Targets.Rows)
	}
	b.pooledRanges = appendEqualRanges(b.pooledRanges, b.appendInput(&b.targets, s.Targets, rowCount, "a span's targets"), rowCount, s.Steps)
	return first
}

// appendInput appends src, which must have rowCount rows, to dst and returns its first row there.
func (b *batch) appendInput(dst *engine.Matrix, src engine.Matrix, rowCount int, name string) (first int) {
	first = dst.Rows
	if src.Rows == rowCount && src.Cols == dst.Cols {
		dst.Append(src.Data)
	} else if b.err == nil {
		b.err = fmt.Errorf("%s have shape [%d, %d], expected [%d, %d]", name, src.Rows, src.Cols, rowCount, dst.Cols)
	}
	return first
}

// endSequence makes one sequence of the rows added since the last call. cache may be nil.
func (b *batch) endSequence(cache *nn.KVCache, positions []engine.Position) {
	p := b.current
	b.model.Language.AppendSequence(&p.sequences, positions, cache)
	if b.model.BidirectionalImageAttention {
		for _, image := range p.imageRanges {
			p.sequences.Scope.SetBidirectional(image)
		}
	}
	p.imageRanges = p.imageRanges[:0]
}

// addOutputs selects count hidden states, from the last row's on, and returns the first's output index.
func (b *batch) addOutputs(count int) int {
	outputs := &b.current.sequences.OutputRows
	outputs.Take(0, b.rowCount()-1, count)
	return outputs.Len() - count
}

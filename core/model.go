// Package core runs the hybrid autoregressive loop, in [Generator], and the
// training step, in [Trainer].
//
// It uses models, losses and decoders only through interfaces, and reads no file.
package core

import (
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A Model is a language model with the layers that map images and sketches to its embeddings.
type Model struct {
	Backend   engine.Backend
	Language  LanguageModel
	Connector Connector
	// MRoPE gives images two-dimensional positions.
	MRoPE bool
	// BidirectionalImageAttention lets all tokens of an image attend to one another.
	BidirectionalImageAttention bool
	// Recompute saves memory in training, and changes no result.
	Recompute bool

	// Targets is the decoder's. Those from an encoder need Projector, and those in the
	// connector's space need Head in training.
	Targets   plugins.Targets
	Projector *models.Linear
	Head      *Part
}

// A LanguageModel is an autoregressive model. [models.LanguageModel] documents the methods.
type LanguageModel interface {
	HiddenSize() int
	VocabSize() int
	NewKVCache(engine.Memory) *nn.KVCache
	AppendSequence(b *models.Batch, positions []engine.Position, cache *nn.KVCache)
	Embed(g *nn.Graph, tokens *nn.Selection) nn.Value
	ForwardWithPast(x nn.Value, layerInputs []nn.Value, b *models.Batch, past models.PastKV) nn.Value
	Logits(hidden nn.Value) nn.Value
	Loss(hidden nn.Value, labels *nn.Labels)
}

// A Connector maps a tower's features to the language model's embeddings.
type Connector interface {
	// InputSize returns the size of one token's features.
	InputSize() int
	Norm(features nn.Value) nn.Value
	Project(normalized nn.Value) nn.Value
}

// A LayerConnector is a Connector that also feeds the language model's first layers.
type LayerConnector interface {
	// ProjectLayerInputs returns, for layer i, what is added to its output at image tokens.
	ProjectLayerInputs(features nn.Value) []nn.Value
}

// GeneratesImages reports whether spans are images, in the connector's input space.
func (m *Model) GeneratesImages() bool { return m.Targets.Origin == plugins.InConnector }

// ProjectTargets converts one sketch's targets to the inputs that a decoder would return.
func (m *Model) ProjectTargets(targets engine.Matrix) (engine.Matrix, error) {
	if m.GeneratesImages() {
		return targets, nil
	}
	ranges := appendEqualRanges(nil, 0, targets.Rows, m.Targets.Tokens)
	return m.evaluate(targets, func(x nn.Value) nn.Value { return m.embedTargets(x, &ranges) })
}

// NormalizeFeatures returns a tower's features after the connector's norm.
func (m *Model) NormalizeFeatures(features engine.Matrix) (engine.Matrix, error) {
	return m.evaluate(features, m.applyNorm)
}

func (m *Model) evaluate(x engine.Matrix, f func(nn.Value) nn.Value) (engine.Matrix, error) {
	return nn.Evaluate(m.Backend, f(nn.NewGraph().Input(&x)))
}

func (m *Model) embedFeatures(features nn.Value) nn.Value {
	return m.Connector.Project(m.Connector.Norm(features))
}

// applyNorm keeps one row for each token, however the connector reshapes it.
func (m *Model) applyNorm(features nn.Value) nn.Value {
	return nn.Reshape(m.Connector.Norm(features), features.Cols())
}

// targetSize returns the column count of a span's Targets, or 0 if spans have none.
func (m *Model) targetSize() int {
	switch {
	case m.Targets.Origin != plugins.FromEncoder:
		return m.Connector.InputSize()
	case m.Projector != nil:
		return m.Projector.Weight.Value.Cols
	}
	return 0
}

// embedTargets maps spans' Targets to one embedding for each step, which pools a range of rows.
func (m *Model) embedTargets(targets nn.Value, ranges *[]engine.Range) nn.Value {
	switch m.Targets.Origin {
	case plugins.FromTower:
		return nn.Mean(m.embedFeatures(targets), ranges)
	case plugins.InConnector:
		return m.embedFeatures(targets)
	}
	return m.Projector.Forward(targets)
}

// appendEqualRanges splits [first, first+rowCount) into rangeCount ranges of nearly equal length.
func appendEqualRanges(ranges []engine.Range, first, rowCount, rangeCount int) []engine.Range {
	for i := range rangeCount {
		ranges = append(ranges, engine.Range{Start: first + i*rowCount/rangeCount, End: first + (i+1)*rowCount/rangeCount})
	}
	return ranges
}

func asRow(v []float32) engine.Matrix { return engine.Matrix{Rows: 1, Cols: len(v), Data: v} }

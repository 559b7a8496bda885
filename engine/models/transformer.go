package models

import (
	"slices"

	"sketchlab/engine/nn"
)

// A Block is a pre-norm transformer block. Language models and vision towers
// differ only in its layers and in the [View] that they pass to it.
type Block struct {
	AttentionNorm, MLPNorm    *Norm
	Query, Key, Value, Output *Linear
	MLP                       *MLP
	HeadSize                  int

	// The rest is optional. QueryNorm and KeyNorm apply to each head, and the other
	// two to a branch's output before the residual is added.
	QueryNorm, KeyNorm       *Norm
	AfterAttention, AfterMLP *Norm
	// Scale and Window are as in [nn.Attention].
	Scale  float32
	Window int
	// RoPE is the embedding whose table a [LanguageModel] passes to the block.
	RoPE *RoPE
}

// A View holds a block's inputs other than the hidden states.
type View struct {
	Scope *nn.Scope
	// RoPETable holds each row's cosines and sines, if the model uses RoPE.
	RoPETable nn.Value
	// Layer is the block's index in the KV caches of Scope.
	Layer int
	// OutputRows, if set, limits the result to those rows. The others only provide
	// keys and values, which saves most of the last block's work.
	OutputRows *nn.Selection
	// Past, if set, holds the keys and values of earlier passes in the same graph.
	// Keys then selects this pass's from them all, with one source for each pass.
	Past PastKV
	Keys *nn.Selection
}

// A PastKV holds keys and values inside a graph, by layer. Unlike a KV cache, it
// is differentiable.
type PastKV map[int]layerKV

// layerKV has an element for each pass.
type layerKV struct{ keys, values []nn.Value }

// Forward applies the block to x.
func (b *Block) Forward(x nn.Value, view View) nn.Value {
	h := b.AttentionNorm.Forward(nn.Checkpoint(x))
	k := applyRoPE(normalizeHeads(b.KeyNorm, b.Key.Forward(h)), view.RoPETable)
	k, v := view.prependPast(k, b.Value.Forward(h))
	x, h = view.selectOutputRows(x), view.selectOutputRows(h)
	ropeTable := view.selectOutputRows(view.RoPETable)
	q := applyRoPE(normalizeHeads(b.QueryNorm, b.Query.Forward(h)), ropeTable)

	attention := nn.Attention{HeadSize: b.HeadSize, Scale: b.Scale, Window: b.Window, Scope: view.Scope, Layer: view.Layer, Queries: view.OutputRows}
	x = addBranch(x, b.Output.ForwardResidual, nn.Attend(attention, q, k, v), b.AfterAttention)
	return addBranch(x, b.MLP.ForwardResidual, b.MLPNorm.Forward(x), b.AfterMLP)
}

// Linears returns the block's linear layers.
func (b *Block) Linears() []*Linear {
	layers := []*Linear{b.Query, b.Key, b.Value, b.Output, b.MLP.Gate, b.MLP.Up, b.MLP.Down}
	return slices.DeleteFunc(layers, func(l *Linear) bool { return l == nil })
}

// addBranch returns residual + postNorm(branch(x)). postNorm may be nil.
func addBranch(residual nn.Value, branch func(residual, x nn.Value) nn.Value, x nn.Value, postNorm *Norm) nn.Value {
	if postNorm == nil {
		return branch(residual, x)
	}
	return nn.Add(residual, postNorm.Forward(branch(nn.Value{}, x)))
}

func normalizeHeads(n *Norm, x nn.Value) nn.Value {
	if n == nil {
		return x
	}
	return n.ForwardGrouped(x)
}

// prependPast records this pass's keys and values, and returns all that it attends to.
func (v View) prependPast(keys, values nn.Value) (_, _ nn.Value) {
	if v.Past == nil {
		return keys, values
	}
	past := v.Past[v.Layer]
	past = layerKV{append(past.keys, keys), append(past.values, values)}
	v.Past[v.Layer] = past
	if len(past.keys) == 1 {
		return keys, values
	}
	return nn.Gather(v.Keys, past.keys...), nn.Gather(v.Keys, past.values...)
}

func (v View) selectOutputRows(x nn.Value) nn.Value {
	if v.OutputRows == nil || !x.Exists() {
		return x
	}
	return nn.Gather(v.OutputRows, x)
}

func applyRoPE(x, table nn.Value) nn.Value {
	if !table.Exists() {
		return x
	}
	return nn.ApplyRoPE(x, table)
}

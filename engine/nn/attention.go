package nn

import (
	"cmp"
	"errors"
	"math"

	"sketchlab/engine"
)

// An Attention describes one layer's scaled dot-product attention.
type Attention struct {
	HeadSize int
	// Scale multiplies the scores. It is 1/√HeadSize if zero.
	Scale float32
	Scope *Scope
	// Window, unless 0, is the sliding window size: the number of keys up to a query's own.
	Window int
	// Layer is the layer index in the KV caches of Scope.
	Layer int
	// Queries, if set, selects the queries of Scope that q holds.
	Queries *Selection
}

// Attend returns the values that each query attends to. Keys and values may have fewer heads than
// queries.
func Attend(a Attention, q, k, v Value) Value {
	g := q.Graph()
	g.require(a.HeadSize > 0 && k.Cols() > 0 && k.Cols()%a.HeadSize == 0 && q.Cols()%k.Cols() == 0 && v.Cols() == k.Cols(),
		"invalid attention shapes: q, k and v have %d, %d and %d columns, head size is %d", q.Cols(), k.Cols(), v.Cols(), a.HeadSize)
	return g.applyOp(&attentionOp{config: a}, q.Cols(), q, k, v)
}

type attentionOp struct {
	rowwiseOp
	config    Attention
	keyRanges []engine.Range
	kv, dkv   []engine.KVBlock
}

func (*attentionOp) traits() opTraits { return opTraits{savedInputs: 3} }

// scratchSize reserves memory for the gradients that the kernel computes but no input requires.
func (*attentionOp) scratchSize(inputs []*node) (size int) {
	if inputs[0].requiresGrad || inputs[1].requiresGrad || inputs[2].requiresGrad {
		for _, in := range inputs {
			if !in.requiresGrad {
				size += in.rows * in.cols
			}
		}
	}
	return size
}

func (o *attentionOp) forward(c *opContext) {
	o.kv = o.splitKV(o.kv, c.in[1], c.in[2])
	for i, r := range o.config.Scope.segments {
		if r.prefixSource != nil {
			r.cache.storeBlock(o.config.Layer, 0, r.prefixSource.viewBlock(o.config.Layer, 0, r.cachedRows))
		}
		if r.cache != nil {
			r.cache.storeBlock(o.config.Layer, r.cachedRows, o.kv[i])
			o.kv[i] = r.cache.viewBlock(o.config.Layer, 0, r.cachedRows+r.rows)
		}
	}
	c.backend.Attend(o.buildKernelArgs(c), c.out, c.in[0], o.kv)
}

func (o *attentionOp) backward(c *opContext) {
	if o.config.Scope.keyCount != c.in[1].Rows {
		c.err = errors.New("nn: gradients cannot flow through a KV cache")
		return
	}
	var grads [3]engine.Tensor
	used := 0
	for i, in := range c.in {
		grads[i] = c.grads[i].Tensor
		if !grads[i].Exists() {
			grads[i] = c.scratch.View(used, in.Rows, in.Cols)
			used += in.Len()
		}
	}
	c.backend.Clear(grads[1])
	c.backend.Clear(grads[2])
	o.kv = o.splitKV(o.kv, c.in[1], c.in[2])
	o.dkv = o.splitKV(o.dkv, grads[1], grads[2])
	c.backend.AttendGrad(o.buildKernelArgs(c), grads[0], o.dkv, c.out, c.in[0], o.kv)
}

// splitKV splits k and v into one block for each key segment of the mask.
func (o *attentionOp) splitKV(kv []engine.KVBlock, k, v engine.Tensor) []engine.KVBlock {
	kv = kv[:0]
	offset := 0
	for _, r := range o.config.Scope.segments {
		kv = append(kv, engine.KVBlock{Keys: k.Slice(offset, offset+r.rows), Values: v.Slice(offset, offset+r.rows)})
		offset += r.rows
	}
	return kv
}

func (o *attentionOp) buildKernelArgs(c *opContext) engine.Attention {
	o.keyRanges = o.keyRanges[:0]
	if o.config.Queries == nil {
		o.keyRanges = o.config.Scope.appendKeyRanges(o.keyRanges, 0, len(o.config.Scope.keyRanges), o.config.Window)
	} else if o.config.Queries.Len() > 0 {
		for _, m := range o.config.Queries.copies[0] {
			o.keyRanges = o.config.Scope.appendKeyRanges(o.keyRanges, m.From, m.Rows, o.config.Window)
		}
	}
	scale := cmp.Or(o.config.Scale, float32(1/math.Sqrt(float64(o.config.HeadSize))))
	return engine.Attention{HeadSize: o.config.HeadSize, Scale: scale, KeyRanges: o.keyRanges, DecodeMode: c.decodeMode}
}

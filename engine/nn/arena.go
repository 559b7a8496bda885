package nn

import (
	"sketchlab/engine"
	"sketchlab/engine/ranks"
)

// An Arena is a flat buffer of the float32 master weights of trainable parameters, so that an
// optimizer can treat them as one vector.
type Arena struct {
	Values engine.Tensor
	// Grads is the gradient of the elements in ShardRange, which covers all of Values unless the arena
	// is sharded.
	Grads      engine.Tensor
	ShardRange engine.Range

	backend    engine.Backend
	params     []*Param
	ranks      *ranks.Group
	collective engine.Collective
}

// NewArena moves params, in order, into a new arena and makes them trainable.
func NewArena(b engine.Backend, params []*Param) *Arena { return NewShardedArena(b, params, nil, nil) }

// NewShardedArena is like [NewArena] for one of g's ranks, which c connects. Each rank holds all
// values, but only its shard of the gradient, as in ZeRO-2. Plans reduce each gradient to the ranks
// that own it as soon as it is computed, so all ranks must run the same plans, in
// [ranks.Group.RunInLockstep].
func NewShardedArena(b engine.Backend, params []*Param, g *ranks.Group, c engine.Collective) *Arena {
	size := 0
	for _, p := range params {
		size += p.Value.Len()
	}
	a := &Arena{Values: b.New(1, size), ShardRange: g.Shard(size), backend: b, params: params, ranks: g, collective: c}
	a.Grads = b.New(1, a.ShardRange.Len())
	offset := 0
	for _, p := range params {
		value := a.Values.View(offset, p.Value.Rows, p.Value.Cols)
		b.Copy(value, p.Value)
		p.Value = value
		if g.Size() > 1 {
			p.shardedArena = a
		} else {
			p.Grad = a.Grads.View(offset, value.Rows, value.Cols)
		}
		offset += value.Len()
	}
	return a
}

// ParamRange returns the range of p's elements in Values.
func (a *Arena) ParamRange(p *Param) engine.Range {
	start := p.Value.Offset - a.Values.Offset
	return engine.Range{Start: start, End: start + p.Value.Len()}
}

// Freeze releases the gradients. The parameters keep their values.
func (a *Arena) Freeze() {
	for _, p := range a.params {
		p.Grad = engine.Tensor{}
		p.shardedArena = nil
	}
	a.Grads.Free()
}

// The methods below let a plugin expose an arena to the host as its trainable weights.

// Tensors describes the parameters, in order.
func (a *Arena) Tensors() (tensors []engine.Named) {
	for _, p := range a.params {
		tensors = append(tensors, engine.Named{Name: p.Name, Shape: p.Shape})
	}
	return tensors
}

// Export copies the values into dst.
func (a *Arena) Export(dst []float32) error {
	a.backend.Read(dst, a.Values)
	return nil
}

// Import sets the values from src.
func (a *Arena) Import(src []float32) error {
	a.backend.Write(a.Values, src)
	return nil
}

// TakeGradients copies the gradients into dst and clears them.
func (a *Arena) TakeGradients(dst []float32) error {
	a.backend.Read(dst, a.Grads)
	a.backend.Clear(a.Grads)
	return nil
}

package nn

import (
	"iter"

	"sketchlab/engine"
)

// ShardView returns the view of shard, a vector with the layout of Grads, that holds this rank's
// part of arenaRange.
func (a *Arena) ShardView(shard engine.Tensor, arenaRange engine.Range) engine.Tensor {
	return viewRange(shard, a.ShardRange, a.ShardRange.Intersect(arenaRange))
}

// viewRange returns the view of part in t, which holds the elements of arenaRange.
func viewRange(t engine.Tensor, arenaRange, part engine.Range) engine.Tensor {
	return t.View(part.Start-arenaRange.Start, 1, part.Len())
}

// splitByOwner yields each rank and its part of t, which holds the elements of arenaRange.
func (a *Arena) splitByOwner(t engine.Tensor, arenaRange engine.Range) iter.Seq2[int, engine.Tensor] {
	return func(yield func(int, engine.Tensor) bool) {
		for rank := range a.ranks.Size() {
			part := arenaRange.Intersect(a.ranks.ShardOf(rank, a.Values.Len()))
			if part.Len() > 0 && !yield(rank, viewRange(t, arenaRange, part)) {
				return
			}
		}
	}
}

// The methods below are collectives: every rank calls them, in lockstep.

// ReduceGradient adds every rank's grad for p to the sharded gradient. It may overwrite grad.
func (a *Arena) ReduceGradient(p *Param, grad engine.Tensor) {
	paramRange := a.ParamRange(p)
	for owner, ownedPart := range a.splitByOwner(grad, paramRange) {
		a.collective.Reduce(ownedPart, owner)
		if owner == a.ranks.Rank() {
			sum := a.ShardView(a.Grads, paramRange)
			a.backend.Add(sum, sum, ownedPart)
		}
	}
}

// AllGather sets dst to arenaRange of a vector of which every rank holds one shard. shard may alias
// dst.
func (a *Arena) AllGather(dst, shard engine.Tensor, arenaRange engine.Range) {
	for owner, ownedPart := range a.splitByOwner(dst, arenaRange) {
		if owner == a.ranks.Rank() {
			a.backend.Copy(ownedPart, a.ShardView(shard, arenaRange))
		}
		if a.collective != nil {
			a.collective.Broadcast(ownedPart, owner)
		}
	}
}

// A schedulerOp is embedded in the ops that the scheduler inserts, which belong to no node.
type schedulerOp struct{ rowwiseOp }

func (schedulerOp) traits() opTraits    { return opTraits{} }
func (schedulerOp) backward(*opContext) {}

type clearOp struct{ schedulerOp }

func (clearOp) forward(c *opContext) { c.backend.Clear(c.out) }

type reduceGradientOp struct {
	schedulerOp
	param *Param
}

func (o reduceGradientOp) forward(c *opContext) { o.param.shardedArena.ReduceGradient(o.param, c.out) }

package optim

import "sketchlab/engine"

// A Moment is one tensor of the optimizer's state. It may be sharded across ranks.
type Moment struct {
	engine.Named
	// Value holds the elements in ShardRange, which this rank owns.
	Value      engine.Tensor
	ShardRange engine.Range

	optimizer *AdamW
	shard     engine.Tensor
	start     int // in the arena
}

// Moments returns the optimizer's state, to save or to restore.
func (a *AdamW) Moments() (moments []Moment) {
	for _, p := range a.params {
		paramRange := a.arena.ParamRange(p)
		owned := paramRange.Intersect(a.arena.ShardRange)
		add := func(prefix string, shard engine.Tensor) {
			moments = append(moments, Moment{
				Named: engine.Named{Name: prefix + p.Name, Shape: p.Shape},
				Value: a.arena.ShardView(shard, paramRange), ShardRange: engine.Range{Start: owned.Start - paramRange.Start, End: owned.End - paramRange.Start},
				optimizer: a, shard: shard, start: paramRange.Start,
			})
		}
		add("mean.", a.mean)
		add("variance.", a.variance)
	}
	return moments
}

// Read gathers elements [first, first+len(dst)) into dst from the ranks that own them. Every rank
// calls it with the same range.
func (m Moment) Read(dst []float32, first int) error {
	a := m.optimizer
	arenaRange := engine.Range{Start: m.start + first, End: m.start + first + len(dst)}
	if a.config.Ranks.Size() == 1 {
		a.backend.Read(dst, a.arena.ShardView(m.shard, arenaRange))
		return nil
	}
	staging := a.backend.New(1, len(dst))
	defer staging.Free()
	return a.config.Ranks.RunInLockstep(func() error {
		a.arena.AllGather(staging, m.shard, arenaRange)
		a.backend.Read(dst, staging)
		return nil
	})
}

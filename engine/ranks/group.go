// Package ranks synchronizes the processes of a data-parallel job.
//
// Every rank runs the same code, and so makes the same calls on its [Group] in the same order.
// Errors propagate automatically: a failing rank returns up to the enclosing [Group.RunOnAllRanks],
// and the other ranks' next call returns the same error.
package ranks

import (
	"cmp"
	"fmt"

	"sketchlab/engine"
)

// A Transport connects one rank to the others.
type Transport interface {
	// AllGather returns every rank's message, and blocks until all have sent one.
	AllGather(message []byte) [][]byte
	// Connect returns the collectives for b's tensors. It may use g.
	Connect(g *Group, b engine.Backend) (engine.Collective, error)
	// Abort terminates every rank, and does not return.
	Abort(cause error)
}

// A Group is one rank's view of a job, not safe for concurrent use. A nil Group is a job of one
// rank.
type Group struct {
	transport            Transport
	rank, size           int
	localRank, localSize int
	pendingErr           error // another rank's, until the end of the current RunOnAllRanks
}

// New returns the group of a rank, given the name of every rank's node.
func New(t Transport, rank int, nodes []string) *Group {
	g := &Group{transport: t, rank: rank, size: len(nodes)}
	for other, node := range nodes {
		if other == rank {
			g.localRank = g.localSize
		}
		if node == nodes[rank] {
			g.localSize++
		}
	}
	return g
}

// Rank returns this rank's index, from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size returns the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.size
}

// LocalRank returns this rank's index among the ranks on its node, and their count.
func (g *Group) LocalRank() (rank, size int) {
	if g == nil {
		return 0, 1
	}
	return g.localRank, g.localSize
}

// IsRankZero reports whether this is rank 0, which prints and writes for all.
func (g *Group) IsRankZero() bool { return g.Rank() == 0 }

// Shard returns this rank's shard of n items.
func (g *Group) Shard(n int) engine.Range { return g.ShardOf(g.Rank(), n) }

// ShardOf returns a rank's shard of n items. The shards are consecutive, and differ in length by at
// most 1.
func (g *Group) ShardOf(rank, n int) engine.Range {
	start := func(rank int) int { return (rank*n + g.Size() - 1) / g.Size() }
	return engine.Range{Start: start(rank), End: start(rank + 1)}
}

// RunOnAllRanks runs work on every rank. If it fails or panics on any, every rank gets the error of
// the lowest failing rank, and the group remains usable.
func (g *Group) RunOnAllRanks(work func() error) (err error) {
	if g == nil {
		return work()
	}
	// A rank that has already failed is returning to an outer RunOnAllRanks.
	if err := g.Barrier(); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = engine.ErrorFromPanic(cause)
		}
		err = g.exchangeFinalStatus(err)
	}()
	return work()
}

// Barrier returns once every rank has called it.
func (g *Group) Barrier() error {
	if g == nil {
		return nil
	}
	_, err := g.exchangeMessages(nil)
	return err
}

// RunOnRankZero runs work on rank 0 only, between two barriers.
func (g *Group) RunOnRankZero(work func() error) error {
	if err := g.Barrier(); err != nil {
		return err
	}
	if g.IsRankZero() {
		if err := work(); err != nil {
			return err
		}
	}
	return g.Barrier()
}

// RunRankZeroFirst runs work on rank 0 and then on the other ranks, which can reuse what it has
// downloaded or cached.
func (g *Group) RunRankZeroFirst(work func() error) error {
	if err := g.RunOnRankZero(work); err != nil || g.IsRankZero() {
		return err
	}
	return work()
}

// Connect returns the collectives for b's tensors, or nil for one rank.
func (g *Group) Connect(b engine.Backend) (engine.Collective, error) {
	if g == nil {
		return nil, nil
	}
	return g.transport.Connect(g, b)
}

// RunWithCollective is [Group.RunOnAllRanks] for work that needs the collectives for b's tensors.
// GPU calls may still be in flight when work returns, so no rank closes its collective before the
// calls of all ranks have completed.
func (g *Group) RunWithCollective(b engine.Backend, work func(engine.Collective) error) error {
	if g == nil {
		return work(nil)
	}
	probe := b.New(1, 1)
	defer probe.Free()
	c, err := g.Connect(b)
	if err != nil {
		return err
	}
	defer c.Close()
	err = g.RunOnAllRanks(func() error { return work(c) })
	b.Read(make([]float32, 1), probe) // synchronizes the device
	return cmp.Or(err, g.Barrier())
}

// RunInLockstep runs work that calls collectives, which cannot propagate errors. It therefore
// starts only if no rank has failed, work must make all its collective calls even if it returns an
// error, and a panic aborts the job.
func (g *Group) RunInLockstep(work func() error) error {
	if g == nil {
		return work()
	}
	if err := g.Barrier(); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			g.transport.Abort(fmt.Errorf("rank %d: %w", g.rank, engine.ErrorFromPanic(cause)))
		}
	}()
	return work()
}

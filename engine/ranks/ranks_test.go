package ranks_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/ranks"
	"sketchlab/engine/ranks/rankstest"
)

func TestCollectivesReturnSameValuesOnEveryRank(t *testing.T) {
	for _, n := range []int{1, 3} {
		errs := rankstest.Run(n, func(g *ranks.Group) error {
			all, err1 := ranks.AllGather(g, make([]string, g.Rank()))
			sum, count := g.Rank(), 1
			err2 := ranks.AllReduceSum(g, &sum, &count)
			maximum, err3 := ranks.AllReduceMax(g, g.Rank())
			broadcast, err4 := ranks.Broadcast(g, func() (int, error) { return 7 + g.Rank(), nil })
			if got, expected := []int{len(all[n-1]), sum, count, maximum, broadcast}, []int{n - 1, n * (n - 1) / 2, n, n - 1, 7}; !slices.Equal(got, expected) {
				t.Errorf("rank %d of %d: got %v, expected %v", g.Rank(), n, got, expected)
			}
			return errors.Join(err1, err2, err3, err4)
		})
		if err := errors.Join(errs...); err != nil {
			t.Error(err)
		}
	}
}

func TestShardsPartitionRangeAndLocalRanksCount(t *testing.T) {
	g := ranks.New(nil, 2, []string{"a", "b", "a", "a"})
	if rank, size := g.LocalRank(); rank != 1 || size != 3 {
		t.Errorf("rank 2: got local rank %d of %d, expected 1 of 3", rank, size)
	}
	for _, n := range []int{0, 1, 3, 4, 9, 7_615_616_512} {
		end := 0
		for rank := range g.Size() {
			shard := g.ShardOf(rank, n)
			if shard.Start != end || shard.Len() < n/4 || shard.Len() > n/4+1 {
				t.Errorf("rank %d: got shard %v of %d, expected a quarter from %d", rank, shard, n, end)
			}
			end = shard.End
		}
		if end != n {
			t.Errorf("the shards of %d end at %d", n, end)
		}
	}
}

// Wherever a rank fails, by an error or a panic, all ranks return its error, and the group remains
// usable.
func TestFailurePropagatesToAllRanks(t *testing.T) {
	const pointCount = 6
	for trial := range 3 * pointCount * 2 {
		failingRank, failurePoint, panics := trial%3, trial/3%pointCount, trial >= 3*pointCount
		errs := rankstest.Run(3, func(g *ranks.Group) error {
			next := 0
			injectFailure := func() error {
				next++
				if g.Rank() != failingRank || next-1 != failurePoint {
					return nil
				} else if panics {
					panic("injected")
				}
				return errors.New("injected")
			}
			inner := func() error { return g.RunOnAllRanks(chainSteps(injectFailure, g.Barrier, injectFailure)) }
			err := g.RunOnAllRanks(chainSteps(injectFailure, inner, injectFailure, func() error { return g.RunRankZeroFirst(injectFailure) }, g.Barrier, injectFailure))
			if err == nil || !strings.HasSuffix(err.Error(), "injected") {
				return fmt.Errorf("got %w, expected the injected error", err)
			}
			count := 1
			if err := ranks.AllReduceSum(g, &count); err != nil || count != 3 {
				return fmt.Errorf("after the failure: got a sum of %d, expected 3: %w", count, err)
			}
			return nil
		})
		if err := errors.Join(errs...); err != nil {
			t.Errorf("rank %d fails at point %d: %v", failingRank, failurePoint, err)
		}
	}
}

func chainSteps(steps ...func() error) func() error {
	return func() error {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestDesynchronizedRanksDoNotDeadlock(t *testing.T) {
	for rank, err := range rankstest.Run(2, func(g *ranks.Group) error {
		if g.IsRankZero() {
			return nil
		}
		return g.Barrier()
	}) {
		if err == nil || !strings.Contains(err.Error(), "desynchronized") {
			t.Errorf("rank %d: got %v, expected a desynchronization error", rank, err)
		}
	}
}

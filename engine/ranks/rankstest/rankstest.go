// Package rankstest runs the ranks of a job as goroutines, for tests.
package rankstest

import (
	"fmt"
	"sync"

	"sketchlab/engine"
	"sketchlab/engine/ranks"
)

// Run calls work on each of n ranks, inside [ranks.Group.RunOnAllRanks], and returns their errors.
// A single rank has a nil group, as in production.
func Run(n int, work func(*ranks.Group) error) []error {
	if n == 1 {
		return []error{work(nil)}
	}
	m := &rendezvous{size: n}
	errs := make([]error, n)
	var running sync.WaitGroup
	for rank := range n {
		g := ranks.New(transport{m, rank}, rank, make([]string, n))
		running.Go(func() { errs[rank] = g.RunOnAllRanks(func() error { return work(g) }) })
	}
	running.Wait()
	return errs
}

// A rendezvous is the shared state through which the ranks exchange values.
type rendezvous struct {
	size    int
	mu      sync.Mutex
	current *exchangeRound
}

type exchangeRound struct {
	operation    string
	values       []any
	pendingCount int
	done         chan struct{}
}

// allGather returns every rank's value. Ranks that call different operations would deadlock or mix
// their data under MPI, so here they panic.
func allGather[T any](t transport, operation string, value T) []T {
	t.shared.mu.Lock()
	if t.shared.current == nil {
		t.shared.current = &exchangeRound{operation, make([]any, t.shared.size), t.shared.size, make(chan struct{})}
	}
	r := t.shared.current
	if r.operation != operation {
		t.Abort(fmt.Errorf("rank %d calls %s while another calls %s", t.rank, operation, r.operation))
	}
	r.values[t.rank] = value
	r.pendingCount--
	if r.pendingCount == 0 {
		t.shared.current = nil
		close(r.done)
	}
	t.shared.mu.Unlock()
	<-r.done
	values := make([]T, t.shared.size)
	for rank, v := range r.values {
		values[rank] = v.(T)
	}
	return values
}

type transport struct {
	shared *rendezvous
	rank   int
}

func (t transport) AllGather(message []byte) [][]byte { return allGather(t, "AllGather", message) }

// Abort panics on a new goroutine, where nothing can recover.
func (transport) Abort(cause error) {
	go panic(cause)
	select {}
}

func (t transport) Connect(_ *ranks.Group, b engine.Backend) (engine.Collective, error) {
	return collective{t, b}, nil
}

type collective struct {
	transport transport
	memory    engine.Memory
}

func (c collective) gatherTensors(call string, x engine.Tensor, root int) [][]float32 {
	local := make([]float32, x.Len())
	c.memory.Read(local, x)
	return allGather(c.transport, fmt.Sprintf("%s(%d elements, %d)", call, x.Len(), root), local)
}

func (c collective) Reduce(x engine.Tensor, root int) {
	sum := make([]float32, x.Len())
	for _, values := range c.gatherTensors("Reduce", x, root) {
		for i, v := range values {
			sum[i] += v
		}
	}
	if c.transport.rank == root {
		c.memory.Write(x, sum)
	}
}

func (c collective) Broadcast(x engine.Tensor, root int) {
	c.memory.Write(x, c.gatherTensors("Broadcast", x, root)[root])
}

func (collective) Close() {}

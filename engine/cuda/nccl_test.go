//go:build gpu

package cuda_test

import (
	"fmt"
	"sync"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
)

// On a machine with one GPU, one rank still checks how NCCL is called.
func TestCollectiveReducesAndBroadcasts(t *testing.T) {
	gpus := []testBackend{newTestBackend(t, 0, false)}
	if devices, _ := cuda.Devices(); len(devices) > 1 {
		gpus = append(gpus, newTestBackend(t, 1, false))
	}
	id, err := cuda.NewUniqueID()
	if err != nil && len(gpus) == 1 {
		t.Skip("one GPU needs no NCCL: ", err)
	}
	requireNoError(t, err)
	if _, err := gpus[0].Join(id[:5], 0, 1); err == nil {
		t.Error("Join accepted an ID of 5 bytes")
	}

	var group sync.WaitGroup
	got, errs, last := make([][]float32, len(gpus)), make([]error, len(gpus)), len(gpus)-1
	for rank, c := range gpus {
		group.Go(func() {
			var collective engine.Collective
			if collective, errs[rank] = c.Join(id, rank, len(gpus)); errs[rank] != nil {
				return
			}
			defer collective.Close()
			x, y, one := c.New(1, 4), c.New(1, 4), c.newTensor(1, 1, func() float32 { return 1 })
			product := engine.MatMul{C: y, A: one, B: x}
			c.MatMul(product) // its copy of x must not outlive the calls below
			c.Copy(x, c.newTensor(1, 4, func() float32 { return float32(rank + 1) }))
			collective.Reduce(x.View(1, 1, 2), last)
			c.MatMul(product)
			collective.Broadcast(x.View(1, 1, 3), last)
			c.MatMul(product)
			got[rank] = c.readTensor(y)
		})
	}
	group.Wait()
	sum := float32(len(gpus) * (len(gpus) + 1) / 2)
	for rank := range gpus {
		requireNoError(t, errs[rank])
		assertEqual(t, fmt.Sprint("rank ", rank), got[rank], []float32{float32(rank + 1), sum, sum, float32(last + 1)})
	}
}

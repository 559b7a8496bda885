//go:build gpu

package cuda_test

import (
	"fmt"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda/cudatest"
)

func TestLargeTensorSurvivesUploadAndDownload(t *testing.T) {
	c := newTestBackend(t, 0, false)
	i := 0
	x := c.newTensor(7, 1<<20+1, func() float32 { i++; return float32(i) }) // several times the staging area
	for i, got := range c.readTensor(x) {
		if got != float32(i+1) {
			t.Fatalf("element %d: got %g, expected %d", i, got, i+1)
		}
	}
}

func TestWrappedTensorsAreUploadedLazily(t *testing.T) {
	c := newTestBackend(t, 0, false)
	weight, master := c.Wrap(engine.BF16, 1024, 1024, make([]byte, 2<<20)), c.New(1, 1024)
	c.readTensor(weight)
	c.Copy(master, weight.Slice(5, 6))
	if c.AllocatedBytes() > 1<<16 {
		t.Errorf("Read and Copy left %d bytes on the device, expected at most 64 KiB", c.AllocatedBytes())
	}
	c.MatMul(engine.MatMul{C: c.New(1, 1024), A: master, B: weight, TransB: true})
	if allocated := c.AllocatedBytes(); allocated < 2<<20 || allocated > 3<<20 {
		t.Errorf("a weight of 2 MiB takes %d bytes", allocated)
	}
}

func TestPoolDoesNotGrowInSteadyState(t *testing.T) {
	c := newTestBackend(t, 0, false)
	x, y, weight := c.newNormalTensor(200, 64), c.New(200, 64), c.newNormalTensor(64, 64)
	runWorkload := func() int {
		for rows := 190; rows < 200; rows++ {
			x, y, cache := x.Slice(0, rows), y.Slice(0, rows), c.New(rows, 64)
			c.Activate(engine.SiLU, y, x, x)
			c.MatMul(engine.MatMul{C: cache, A: y, B: weight, TransB: true})
			c.MatMul(engine.MatMul{C: weight, A: x, TransA: true, B: y})
			cache.Free()
		}
		return c.AllocatedBytes()
	}
	if first, second := runWorkload(), runWorkload(); second != first {
		t.Errorf("the pool grows from %d bytes to %d", first, second)
	}
}

func TestOutOfMemoryIsAnError(t *testing.T) {
	c := newTestBackend(t, 0, false)
	x := c.newNormalTensor(3, 5)
	expected := c.readTensor(x)
	defer func() {
		if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), "GPU 0 is out of memory: 4194304 MiB are needed") {
			t.Errorf("got %v, expected an out-of-memory error with the size", err)
		}
		assertEqual(t, "a tensor after the failure", c.readTensor(x), expected)
	}()
	c.New(1<<20, 1<<20)
}

func TestWeightCopiesAreEvictedUnderMemoryPressure(t *testing.T) {
	if cudatest.Real() {
		t.Skip("requires the shim's memory limit")
	}
	t.Setenv("SKETCHLAB_SHIM_MEMORY", "8")
	c := newTestBackend(t, 0, false)
	x, y := c.newNormalTensor(8, 256), c.New(8, 256)
	var weights []engine.Tensor
	for range 16 { // 4 MiB, and 2 MiB for their bf16 copies
		weights = append(weights, c.newNormalTensor(256, 256))
	}
	run := func() []float32 {
		c.Clear(y)
		for _, w := range weights {
			c.MatMul(engine.MatMul{C: y, Addend: y, A: x, B: w, TransB: true})
		}
		return c.readTensor(y)
	}
	expected := run()
	initialCount := c.PersistentCopyCount()
	largeTensor := c.New(13, 1<<16) // 3¼ MiB
	assertEqual(t, "the sum under memory pressure", run(), expected)
	pressureCount := c.PersistentCopyCount()
	largeTensor.Free()
	if c.AllocatedBytes() > 5<<20 {
		t.Errorf("got %d allocated bytes after Free, expected at most 5 MiB", c.AllocatedBytes())
	}
	assertEqual(t, "the sum after memory pressure", run(), expected)
	if got := fmt.Sprint(initialCount, pressureCount, c.PersistentCopyCount()); initialCount != 16 || pressureCount > 0 || c.PersistentCopyCount() < 12 { // up to 4 are still among the recent
		t.Errorf("persistent copies before, under and after memory pressure: got %s, expected 16, 0 and at least 12", got)
	}
}

func TestCloseFreesOnlyOwnAllocations(t *testing.T) {
	c, other := newTestBackend(t, 0, false), newTestBackend(t, 0, false)
	x, big := c.newNormalTensor(3, 5), other.New(16, 1<<20)
	expected, before := c.readTensor(x), c.Available()
	other.Close()
	big.Free()                                                               // a no-op after Close
	if freed := c.Available() - before; freed < 64<<20 && !cudatest.Real() { // others may be using a real GPU
		t.Errorf("closing frees %d bytes of 64 MiB", freed)
	}
	done := make(chan []float32)
	go func() { done <- c.readTensor(x) }()
	assertEqual(t, "a tensor read by another goroutine", <-done, expected)
}

func TestIndicesExceed32Bits(t *testing.T) {
	const rows, cols = 1<<20 + 8, 1 << 12
	c := newTestBackend(t, 0, false)
	if !cudatest.Real() || c.Available() < 5*rows*cols {
		t.Skip("requires a real GPU with 20 GiB free")
	}
	x, row, moved := c.New(rows, cols), c.newTensor(1, cols, func() float32 { return 1 }), c.New(1, cols)
	c.CopyRows(x, row, []engine.RowCopy{{To: rows - 1, Rows: 1}}, false)
	c.Scale(x, x, 3)
	c.AddRowSum(moved, x)
	if squares, sum := c.SumSquares(x), c.readTensor(moved)[cols-1]; squares != 9*cols || sum != 3 {
		t.Errorf("the squares sum to %g and the last column to %g", squares, sum)
	}
}

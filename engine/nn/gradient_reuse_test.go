package nn_test

import (
	"slices"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

func TestGradientBufferReuseChangesOnlyMemory(t *testing.T) {
	forEachDevice(t, checkGradientBufferReuse)
}

func checkGradientBufferReuse(t *testing.T, b engine.Backend) {
	deep := opCase{"deep", func(f *fixture) nn.Value {
		x := f.newValue(12, 48)
		for range 12 {
			x = nn.Linear(nn.Scale(nn.Activate(engine.SiLU, x, absent), 0.1), f.newParam(48, 48), nil, x)
		}
		return x
	}}
	for _, c := range append(newOpCases(), deep) {
		t.Run(c.name, func(t *testing.T) {
			baseline := newHarness(t, b, c)
			size := 0
			for _, p := range baseline.fixture.params {
				size += p.Value.Len()
			}
			const unusedElements = 1000 // elements that no step writes
			grads := b.New(1, size+unusedElements)
			optimized := newHarness(t, b, opCase{build: func(f *fixture) nn.Value {
				f.grads = grads
				return c.build(f)
			}})
			optimized.plan.ReuseGradientBuffer(grads)
			assertAllClose(t, "with reuse", optimized.runAndRead(t), baseline.runAndRead(t), 0)
			if slices.ContainsFunc(optimized.fixture.readTensor(optimized.fixture.grads), func(x float32) bool { return x != 0 }) {
				t.Error("got nonzero unused gradient memory, expected zeros")
			}
			if c.name == deep.name && optimized.plan.WorkspaceBytes() > baseline.plan.WorkspaceBytes()/3 {
				t.Errorf("got a workspace of %d bytes with reuse, expected at most a third of %d", optimized.plan.WorkspaceBytes(), baseline.plan.WorkspaceBytes())
			}

			optimized.plan.ReuseGradientBuffer(engine.Tensor{})
			assertAllClose(t, "after reuse", optimized.runAndRead(t), baseline.runAndRead(t), 0)
		})
	}
}

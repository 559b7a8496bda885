//go:build gpu

package nn_test

import (
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
	"sketchlab/engine/cuda/cudatest"
)

func init() {
	backendOpeners["cuda"] = func(t *testing.T) engine.Backend { return openGPU(t, cuda.NewExact) }
}

func openGPU(t *testing.T, open func(ordinal int) (*cuda.Backend, error)) engine.Backend {
	t.Helper()
	requireNoError(t, cudatest.Install())
	b, err := open(0)
	requireNoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// Rounding both operands changes each term of a GEMM by a relative error of up to 2 · 2⁻⁸, and no
// case has more than four GEMMs between an input and its gradient. Package cuda's tests are
// stricter: exact GEMMs, and an error bound for attention.
func TestBF16MatchesPortableAndIsDeterministic(t *testing.T) {
	const tolerance = 4 * 2 * 0x1p-8
	b := openGPU(t, cuda.New)
	for _, c := range newOpCases() {
		t.Run(c.name, func(t *testing.T) {
			expected := newHarness(t, newCPUBackend(t, "portable", 1), c).runAndRead(t)
			first, second := newHarness(t, b, c).runAndRead(t), newHarness(t, b, c).runAndRead(t)
			assertAllClose(t, "first run", first, expected, tolerance)
			assertAllClose(t, "second run", second, first, 0)
		})
	}
}

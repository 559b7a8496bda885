//go:build gpu

package cuda_test

import (
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
	"sketchlab/engine/cuda/cudatest"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A testBackend is a backend under test.
type testBackend struct {
	*cuda.Backend
	random *rand.Rand
	exact  bool
}

func newTestBackend(t *testing.T, ordinal int, exact bool) testBackend {
	t.Helper()
	requireNoError(t, cudatest.Install())
	open := cuda.New
	if exact {
		open = cuda.NewExact
	}
	b, err := open(ordinal)
	requireNoError(t, err)
	t.Cleanup(b.Close)
	return testBackend{b, rand.New(rand.NewPCG(1, 2)), exact}
}

func forEachPrecision(t *testing.T, test func(t *testing.T, c testBackend)) {
	t.Run("bf16", func(t *testing.T) { test(t, newTestBackend(t, 0, false)) })
	t.Run("exact", func(t *testing.T) { test(t, newTestBackend(t, 0, true)) })
}

func toBF16(x float32) float32 { return engine.BF16.Upcast(engine.BF16.Downcast(x)) }

// newTensor returns a tensor whose elements come from next.
func (c testBackend) newTensor(rows, cols int, next func() float32) engine.Tensor {
	t, values := c.New(rows, cols), make([]float32, rows*cols)
	for i := range values {
		values[i] = next()
	}
	c.Write(t, values)
	return t
}

// newNormalTensor returns normally distributed elements that are exactly representable in bf16.
func (c testBackend) newNormalTensor(rows, cols int) engine.Tensor {
	return c.newTensor(rows, cols, func() float32 { return toBF16(float32(c.random.NormFloat64())) })
}

func (c testBackend) readTensor(t engine.Tensor) []float32 {
	values := make([]float32, t.Len())
	c.Read(values, t)
	return values
}

// assertClose checks that the absolute error of each element is within its bound.
func assertClose(t *testing.T, name string, got, expected []float32, bound func(i int) float64) {
	t.Helper()
	for i := range expected {
		if !(math.Abs(float64(got[i]-expected[i])) <= bound(i)) {
			t.Fatalf("%s[%d]: got %g, expected %g ± %g", name, i, got[i], expected[i], bound(i))
		}
	}
}

func assertEqual(t *testing.T, name string, got, expected []float32) {
	t.Helper()
	assertClose(t, name, got, expected, func(int) float64 { return 0 })
}

// runInSubprocess reruns the test in a process that has loaded no library and has not
// installed the shim, and reports whether the caller is that process.
func runInSubprocess(t *testing.T, environment ...string) bool {
	t.Helper()
	const subprocessVariable = "SKETCHLAB_TEST_SUBPROCESS"
	if os.Getenv(subprocessVariable) != "" {
		return true
	}
	command := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	command.Env = append(append(os.Environ(), environment...), subprocessVariable+"=1")
	if cudatest.Installed() {
		command.Env = append(command.Env, cuda.LibraryPath+"=")
	}
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	requireNoError(t, err)
	return false
}

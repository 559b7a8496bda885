package nn_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/nn"
)

func newCPUBackend(t *testing.T, kernels string, threads int) engine.Backend {
	t.Helper()
	b, err := cpu.NewWithKernels(kernels, threads)
	requireNoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// backendOpeners opens the backends that build tags add, by name.
var backendOpeners = map[string]func(t *testing.T) engine.Backend{}

func forEachBackend(t *testing.T, test func(t *testing.T, b engine.Backend)) {
	for _, kernels := range cpu.KernelSets()[1:] {
		t.Run(kernels, func(t *testing.T) { test(t, newCPUBackend(t, kernels, 3)) })
	}
	forEachDevice(t, test)
}

// forEachDevice is like forEachBackend, with only the CPU's fastest kernels.
func forEachDevice(t *testing.T, test func(t *testing.T, b engine.Backend)) {
	t.Run(cpu.KernelSets()[0], func(t *testing.T) { test(t, newCPUBackend(t, cpu.KernelSets()[0], 3)) })
	for name, open := range backendOpeners {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// assertClose checks that no element's error exceeds tolerance times the largest expected
// magnitude.
func assertClose(t *testing.T, label string, got, expected []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(expected) {
		t.Fatalf("%s has %d elements, expected %d", label, len(got), len(expected))
	}
	limit := tolerance * float64(max(slices.Max(expected), -slices.Min(expected)))
	for i := range expected {
		if !(math.Abs(float64(got[i]-expected[i])) <= limit) {
			t.Fatalf("%s[%d] = %g, expected %g", label, i, got[i], expected[i])
		}
	}
}

func assertAllClose(t *testing.T, label string, got, expected [][]float32, tolerance float64) {
	t.Helper()
	for i := range expected {
		assertClose(t, fmt.Sprintf("%s: tensor %d", label, i), got[i], expected[i], tolerance)
	}
}

// A harness runs an opCase with a linear loss: the dot product of its result and fixed random
// weights.
type harness struct {
	fixture *fixture
	plan    *nn.Plan
	result  nn.Value
	loss    nn.External
}

func newHarness(t *testing.T, b engine.Backend, c opCase) *harness {
	t.Helper()
	h := &harness{fixture: newFixture(b)}
	h.result = c.build(h.fixture)
	var weights engine.Matrix
	h.loss.Weight = 0.5
	h.loss.Compute = func(in []engine.Matrix) (float64, []engine.Matrix, error) {
		if weights.Data == nil {
			weights = h.fixture.newMatrix(in[0].Rows, in[0].Cols)
		}
		return dotProduct(in[0].Data, weights.Data), []engine.Matrix{weights}, nil
	}
	nn.ExternalLoss(&h.loss, h.result)
	var err error
	h.plan, err = h.fixture.graph.Differentiate(b, h.result)
	requireNoError(t, err)
	return h
}

func (h *harness) computeLoss(t *testing.T) float64 {
	t.Helper()
	requireNoError(t, h.plan.Run())
	total := float64(h.loss.Weight) * h.loss.Sum
	if h.fixture.labels != nil {
		total += float64(h.fixture.labels.Weight) * h.fixture.labels.Sum
	}
	return total
}

// runAndRead returns the result and then each parameter's gradient.
func (h *harness) runAndRead(t *testing.T) [][]float32 {
	t.Helper()
	h.computeLoss(t)
	var result engine.Matrix
	h.plan.Read(&result, h.result)
	all := [][]float32{result.Data}
	for _, p := range h.fixture.params {
		all = append(all, h.fixture.readTensor(p.Grad))
	}
	return all
}

func dotProduct(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const step = 4e-3
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		for _, c := range newOpCases() {
			t.Run(c.name, func(t *testing.T) {
				h := newHarness(t, b, c)
				grads := h.runAndRead(t)[1:]
				for i, p := range h.fixture.params {
					original := h.fixture.readTensor(p.Value)
					direction := h.fixture.newMatrix(1, p.Value.Len()).Data
					objective := func(distance float32) float64 {
						perturbed := slices.Clone(original)
						for j := range perturbed {
							perturbed[j] += distance * direction[j]
						}
						b.Write(p.Value, perturbed)
						return h.computeLoss(t)
					}
					got, expected := dotProduct(grads[i], direction), (objective(step)-objective(-step))/(2*step)
					if !(math.Abs(got-expected) <= 5e-3*math.Sqrt(dotProduct(grads[i], grads[i]))) {
						t.Errorf("input %d: got directional derivative %g, expected %g from finite differences", i, got, expected)
					}
					b.Write(p.Value, original)
				}
			})
		}
	})
}

func TestKernelsMatchPortable(t *testing.T) {
	for _, c := range newOpCases() {
		t.Run(c.name, func(t *testing.T) {
			expected := newHarness(t, newCPUBackend(t, "portable", 1), c).runAndRead(t)
			forEachBackend(t, func(t *testing.T, b engine.Backend) {
				assertAllClose(t, c.name, newHarness(t, b, c).runAndRead(t), expected, 1e-5)
			})
		})
	}
}

func TestThreadsDoNotChangeResults(t *testing.T) {
	kernels := cpu.KernelSets()[0]
	for _, c := range newOpCases() {
		t.Run(c.name, func(t *testing.T) {
			expected := newHarness(t, newCPUBackend(t, kernels, 1), c).runAndRead(t)
			assertAllClose(t, c.name, newHarness(t, newCPUBackend(t, kernels, 5), c).runAndRead(t), expected, 0)
		})
	}
}

func TestGradientsAccumulateOverRuns(t *testing.T) { forEachDevice(t, checkAccumulation) }

func checkAccumulation(t *testing.T, b engine.Backend) {
	for _, c := range newOpCases() {
		t.Run(c.name, func(t *testing.T) {
			h := newHarness(t, b, c)
			once, twice := h.runAndRead(t), h.runAndRead(t)
			assertClose(t, "result", twice[0], once[0], 0)
			for i, grad := range once[1:] {
				for j := range grad {
					grad[j] *= 2
				}
				assertClose(t, fmt.Sprint("gradient ", i), twice[i+1], grad, 1e-5)
			}
		})
	}
}

func TestRecomputationChangesOnlyMemory(t *testing.T) { forEachDevice(t, checkRecomputation) }

func checkRecomputation(t *testing.T, b engine.Backend) {
	deep := opCase{"deep", func(f *fixture) nn.Value {
		x := f.newValue(200, 8)
		for range 12 {
			hidden := nn.Activate(engine.SiLU, nn.Linear(nn.Checkpoint(x), f.newParam(64, 8), nil, absent), absent)
			x = nn.Linear(nn.Scale(hidden, 0.01), f.newParam(8, 64), nil, x)
		}
		return x
	}}
	for _, c := range append(newOpCases(), deep) {
		t.Run(c.name, func(t *testing.T) {
			baseline := newHarness(t, b, c)
			optimized := newHarness(t, b, opCase{build: func(f *fixture) nn.Value {
				f.graph.Recompute = true
				return c.build(f)
			}})
			assertAllClose(t, "with recomputation", optimized.runAndRead(t), baseline.runAndRead(t), 0)
			if c.name == deep.name && optimized.plan.WorkspaceBytes() > baseline.plan.WorkspaceBytes()/4 {
				t.Errorf("got a workspace of %d bytes with recomputation, expected at most a quarter of %d", optimized.plan.WorkspaceBytes(), baseline.plan.WorkspaceBytes())
			}
		})
	}
}

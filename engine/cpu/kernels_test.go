package cpu

import (
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"

	"sketchlab/engine"
)

func TestHalfPrecisionMatchesHardware(t *testing.T) {
	allBits := make([]byte, 2<<16)
	for i := range 1 << 16 {
		allBits[2*i], allBits[2*i+1] = byte(i), byte(i>>8)
	}
	forEachBackend(t, func(t *testing.T, b *Backend) {
		for dtype, one := range map[engine.DType]int{engine.BF16: 0x3f80, engine.F16: 0x3c00} {
			got := make([]float32, 1<<16)
			b.Read(got, b.Wrap(dtype, 1, len(got), allBits))
			for bits, v := range got {
				if expected := dtype.Upcast(uint16(bits)); v != expected && !(math.IsNaN(float64(v)) && math.IsNaN(float64(expected))) {
					t.Fatalf("%v %#04x is %g, expected %g", dtype, bits, v, expected)
				}
			}
			if got[one] != 1 {
				t.Errorf("%v %#04x is %g, expected 1", dtype, one, got[one])
			}
		}
	})
}

func TestAdamWMatchesReference(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *Backend) {
		r := rand.New(rand.NewPCG(7, 8))
		a := engine.AdamW{Step: 3, LearningRate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-3, WeightDecay: 0.2, GradScale: 0.5}
		const n = 20003
		weights, grads, mean, variance := newRandomTensor(b, r, engine.F32, 1, n), newRandomTensor(b, r, engine.F32, 1, n), newRandomTensor(b, r, engine.F32, 1, n), b.New(1, n)
		expected, squares := make([]float64, n), 0.0
		for i, grad := range viewFloats(grads) {
			viewFloats(variance)[i] = 0.3
			g := 0.5 * float64(grad)
			m, v := (0.9*float64(viewFloats(mean)[i])+0.1*g)/(1-0.729), (0.99*0.3+0.01*g*g)/(1-0.970299)
			expected[i] = float64(viewFloats(weights)[i])*0.98 - 0.1*m/(math.Sqrt(v)+1e-3)
			squares += 4 * g * g
		}
		if got := b.SumSquares(grads); math.Abs(got/squares-1) > 1e-6 {
			t.Errorf("sum of squares is %g, expected %g", got, squares)
		}
		b.AdamW(a, weights, grads, mean, variance)
		for i, got := range viewFloats(weights) {
			if !(math.Abs(float64(got)-expected[i]) < 1e-6) || viewFloats(grads)[i] != 0 {
				t.Fatalf("element %d has weight %g and gradient %g, expected %g and 0", i, got, viewFloats(grads)[i], expected[i])
			}
		}
	})
}

func TestLongAttentionGradientDoesNotDependOnThreads(t *testing.T) {
	const rows, size, heads = 300, 8, 6
	gradients := func(b *Backend) []float32 {
		defer b.Close()
		r, a := rand.New(rand.NewPCG(9, 10)), engine.Attention{HeadSize: size, Scale: 0.3}
		for i := range rows {
			a.KeyRanges = append(a.KeyRanges, engine.Range{End: i + 1})
		}
		newTensor := func(heads int) engine.Tensor { return newRandomTensor(b, r, engine.F32, rows, heads*size) }
		dq, d := newTensor(heads), engine.KVBlock{Keys: b.New(rows, 2*size), Values: b.New(rows, 2*size)}
		b.AttendGrad(a, dq, []engine.KVBlock{d}, newTensor(heads), newTensor(heads), []engine.KVBlock{{Keys: newTensor(2), Values: newTensor(2)}})
		return slices.Concat(viewFloats(dq), viewFloats(d.Keys), viewFloats(d.Values))
	}
	if k := detectKernelSets()[0]; !slices.Equal(gradients(newBackend(k, 1)), gradients(newBackend(k, 7))) {
		t.Error("got different gradients on 7 threads and on 1, expected identical ones")
	}
}

func TestKernelsHandleExtremeInputs(t *testing.T) {
	nan := float32(math.NaN())
	forEachBackend(t, func(t *testing.T, b *Backend) {
		x := b.New(1, 5)
		for _, f := range []engine.Activation{engine.SiLU, engine.GELU, engine.GELUTanh, engine.QuickGELU} {
			b.Write(x, []float32{-1e4, -100, 100, 1e4, nan})
			b.Activate(f, x, x, engine.Tensor{})
			if y := viewFloats(x); y[0] < -1e-9 || y[1] < -1e-9 || !slices.Equal(y[2:4], []float32{100, 1e4}) || !math.IsNaN(float64(y[4])) {
				t.Errorf("activation %d: got %v, expected about [0 0 100 1e4 NaN]", f, y)
			}
		}
		b.Write(x, []float32{-1e4, 0, 1e4, 0, 0})
		if loss := b.CrossEntropy(x, []int32{0}, 1); loss != 2e4 {
			t.Errorf("label with the lowest logit: got loss %g, expected 2e4", loss)
		}
		b.Write(x, []float32{1, nan, 2, 0, 0})
		if loss := b.CrossEntropy(x, []int32{0}, 1); !math.IsNaN(loss) {
			t.Errorf("NaN logit: got loss %g, expected NaN", loss)
		}
	})
}

// Go's assembler silently encodes a high register with AVX-512, which no test on a CPU with AVX-512
// would detect.
func TestAVX2NeedsNoAVX512(t *testing.T) {
	source, err := os.ReadFile("avx2_amd64.s")
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`AVX512|\b(Z\d+|K\d|[XY](1[6-9]|[23]\d))\b`).Find(source); found != nil {
		t.Errorf("the AVX2 kernels use %s", found)
	}
}

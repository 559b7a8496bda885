package cpu

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"sketchlab/engine"
)

func forEachBackend(t *testing.T, test func(t *testing.T, b *Backend)) {
	for _, k := range detectKernelSets() {
		t.Run(k.name, func(t *testing.T) {
			b := newBackend(k, 3)
			defer b.Close()
			test(t, b)
		})
	}
}

// newRandomTensor returns a tensor of values within ±2, in the given type.
func newRandomTensor(b *Backend, r *rand.Rand, t engine.DType, rows, cols int) engine.Tensor {
	x := b.New(rows, cols)
	x.Type = t
	data := viewBytes(x)
	for i := range x.Len() {
		switch bits := math.Float32bits(4*r.Float32() - 2); t {
		case engine.F32:
			binary.LittleEndian.PutUint32(data[4*i:], bits)
		case engine.BF16:
			binary.LittleEndian.PutUint16(data[2*i:], uint16(bits>>16))
		case engine.F16:
			binary.LittleEndian.PutUint16(data[2*i:], uint16(r.Uint32())&0xbfff)
		}
	}
	return x
}

func TestMatMulMatchesReference(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *Backend) {
		r := rand.New(rand.NewPCG(3, 4))
		randomDim := func() int { return r.IntN([]int{4, 20, 70, 600}[r.IntN(4)]) }
		for range 300 {
			m, n, k := randomDim(), randomDim(), randomDim()
			p := engine.MatMul{TransA: r.IntN(3) == 0, TransB: r.IntN(3) > 0, DecodeMode: r.IntN(2) == 0}
			if p.DecodeMode && p.TransB && !p.TransA && r.IntN(4) == 0 {
				k += maxDotDepth
			}
			if p.TransA && r.IntN(3) == 0 { // a small weight's gradient
				m, n, k = m%100, n%100, k+500
			}
			p.C = newRandomTensor(b, r, engine.F32, m, n)
			newOperand := func(dtype engine.DType, transposed bool, rows, cols int) (engine.Tensor, func(i, j int) float64) {
				x := newRandomTensor(b, r, dtype, rows, cols)
				if transposed {
					x.Rows, x.Cols = cols, rows
					return x, func(i, j int) float64 { return float64(loadElement(dtype, viewBytes(x), j*rows+i)) }
				}
				return x, func(i, j int) float64 { return float64(loadElement(dtype, viewBytes(x), i*cols+j)) }
			}
			var left, right func(i, j int) float64
			p.A, left = newOperand(engine.F32, p.TransA, m, k)
			p.B, right = newOperand(engine.DType(r.IntN(3)), p.TransB, k, n)
			addend, bias := make([]float32, m*n), make([]float32, n)
			if r.IntN(2) == 0 {
				p.Addend = p.C
				b.Read(addend, p.C)
			}
			if r.IntN(2) == 0 {
				p.Bias = newRandomTensor(b, r, engine.F32, 1, n)
				b.Read(bias, p.Bias)
			}
			b.MatMul(p)
			for offset := 0; offset < m*n; offset += 1 + r.IntN(1+m*n/300) {
				i, j := offset/n, offset%n
				expected := float64(addend[offset] + bias[j])
				for l := range k {
					expected += left(i, l) * right(l, j)
				}
				if got := viewFloats(p.C)[offset]; !(math.Abs(float64(got)-expected) < 2e-4) {
					t.Fatalf("%d×%d×%d %+v: c[%d][%d] = %g, expected %g", m, n, k, p, i, j, got, expected)
				}
			}
		}
	})
}

func TestMatMulIsBatchInvariant(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *Backend) {
		r := rand.New(rand.NewPCG(5, 6))
		x, w := newRandomTensor(b, r, engine.F32, 53, 1100), newRandomTensor(b, r, engine.BF16, 131, 1100)
		for _, decodeMode := range []bool{false, true} {
			all, one := b.New(53, 131), b.New(1, 131)
			b.MatMul(engine.MatMul{C: all, A: x, B: w, TransB: true, DecodeMode: decodeMode})
			for i := range x.Rows {
				b.MatMul(engine.MatMul{C: one, A: x.Slice(i, i+1), B: w, TransB: true, DecodeMode: decodeMode})
				if !slices.Equal(viewFloats(one), viewFloats(all.Slice(i, i+1))) {
					t.Fatalf("decode mode %v: row %d differs between batch sizes 1 and 53", decodeMode, i)
				}
			}
		}
	})
}

func TestSplitKDoesNotDependOnThreads(t *testing.T) {
	gradient := func(b *Backend) []float32 {
		defer b.Close()
		r, c := rand.New(rand.NewPCG(7, 8)), b.New(130, 70)
		b.MatMul(engine.MatMul{C: c, A: newRandomTensor(b, r, engine.F32, 1100, 130), B: newRandomTensor(b, r, engine.F32, 1100, 70), TransA: true})
		return viewFloats(c)
	}
	if k := detectKernelSets()[0]; !slices.Equal(gradient(newBackend(k, 1)), gradient(newBackend(k, 11))) {
		t.Error("got different gradients on 11 threads and on 1, expected identical ones")
	}
}

func TestDecodeKernelsDoNotAllocate(t *testing.T) {
	b, r := New(), rand.New(rand.NewPCG(1, 2))
	defer b.Close()
	x, y, w := newRandomTensor(b, r, engine.F32, 1, 64), b.New(1, 64), newRandomTensor(b, r, engine.BF16, 64, 64)
	cache := []engine.KVBlock{{Keys: newRandomTensor(b, r, engine.F32, 9, 32), Values: newRandomTensor(b, r, engine.F32, 9, 32)}}
	attention := engine.Attention{HeadSize: 16, Scale: 1, KeyRanges: []engine.Range{{End: 9}}, DecodeMode: true}
	allocations := testing.AllocsPerRun(3, func() {
		b.Normalize(engine.Norm{}, y, x, x, engine.Tensor{})
		b.MatMul(engine.MatMul{C: y, A: x, B: w, TransB: true, DecodeMode: true})
		b.ApplyRoPE(y, x, x.View(0, 1, 16), 16, false)
		b.Attend(attention, y, x, cache)
		b.Activate(engine.SiLU, y, x, x)
	})
	if allocations > 0 {
		t.Errorf("got %v allocations in a decode step, expected 0", allocations)
	}
}

func BenchmarkMatMul(b *testing.B) {
	for _, c := range []struct {
		m, n, k int
		form    string
		dtype   engine.DType
	}{
		{600, 4864, 896, "NT", engine.F32}, {600, 896, 4864, "NT", engine.BF16}, {600, 896, 4864, "NN", engine.F32},
		{4864, 896, 600, "TN", engine.F32}, {60000, 896, 290, "TN", engine.F32}, {1440, 64, 64, "NT", engine.F32},
		{64, 192, 1440, "TN", engine.F32}, {384, 128, 3072, "TN", engine.F32}, {128, 128, 3072, "TN", engine.F32}, {3072, 128, 384, "NN", engine.F32},
		{100, 48640, 896, "NT", engine.BF16}, {8, 48640, 896, "decode", engine.BF16}, {64, 8960, 4864, "decode", engine.BF16},
		{1, 151936, 896, "decode", engine.BF16}, {64, 48640, 896, "decode", engine.BF16},
	} {
		b.Run(fmt.Sprintf("%s/%v/%dx%dx%d", c.form, c.dtype, c.m, c.n, c.k), func(b *testing.B) {
			cpu, r := New(), rand.New(rand.NewPCG(1, 1))
			defer cpu.Close()
			p := engine.MatMul{C: cpu.New(c.m, c.n), A: newRandomTensor(cpu, r, engine.F32, c.m, c.k), B: newRandomTensor(cpu, r, c.dtype, c.k, c.n)}
			p.TransA = c.form == "TN"
			p.DecodeMode = c.form == "decode"
			p.TransB = p.DecodeMode || c.form == "NT"
			if p.TransA {
				p.A.Rows, p.A.Cols = c.k, c.m
				p.Addend = p.C
			}
			if p.TransB {
				p.B.Rows, p.B.Cols = c.n, c.k
			}
			b.SetBytes(int64(len(viewBytes(p.B))))
			cpu.MatMul(p) // touch C's pages
			best := time.Hour
			for b.Loop() {
				start := time.Now()
				cpu.MatMul(p)
				best = min(best, time.Since(start))
			}
			b.ReportMetric(2*float64(c.m*c.n*c.k)/float64(best), "best-GFLOP/s")
		})
	}
}

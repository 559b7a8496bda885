package nn_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"sketchlab/engine"
)

// These tests call a backend directly, without a graph.

// assertMatchesPortable checks that runKernels returns the same tensors on every backend as on the
// portable one.
func assertMatchesPortable(t *testing.T, tolerance float64, runKernels func(f *fixture, b engine.Backend) []engine.Tensor) {
	reference := newFixture(newCPUBackend(t, "portable", 1))
	expected := runKernels(reference, reference.backend)
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		f := newFixture(b)
		for i, got := range runKernels(f, b) {
			assertClose(t, fmt.Sprint("tensor ", i), f.readTensor(got), reference.readTensor(expected[i]), tolerance)
		}
	})
}

func (f *fixture) newTensor(rows, cols int) engine.Tensor { return f.newParam(rows, cols).Value }

// newFrozenTensor returns a frozen tensor of the given type.
func (f *fixture) newFrozenTensor(t engine.DType, rows, cols int) engine.Tensor {
	var data []byte
	for _, x := range f.newMatrix(rows, cols).Data {
		if t == engine.F32 {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
		} else {
			data = binary.LittleEndian.AppendUint16(data, t.Downcast(x))
		}
	}
	return f.backend.Wrap(t, rows, cols, data)
}

func TestCopiesUpcastEveryDType(t *testing.T) {
	assertMatchesPortable(t, 0, func(f *fixture, b engine.Backend) (all []engine.Tensor) {
		for _, kind := range []engine.DType{engine.F32, engine.BF16, engine.F16} {
			x, before, perturbed, after := f.newFrozenTensor(kind, 9, 13), b.New(4, 13), b.New(5, 13), b.New(4, 13)
			b.Copy(before, x.Slice(3, 7))
			b.CopyRows(perturbed, x, []engine.RowCopy{{To: 3, From: 7, Rows: 2}, {To: 0, From: 1, Rows: 2}}, false)
			b.Copy(after, x.Slice(1, 5))
			all = append(all, before, perturbed, after, x.Slice(1, 8), f.newFrozenTensor(kind, 3, 5).Slice(1, 2))
		}
		return all
	})
}

func TestConvolveAcceptsHalfPrecisionWeights(t *testing.T) {
	assertMatchesPortable(t, 1e-5, func(f *fixture, b engine.Backend) (all []engine.Tensor) {
		for _, kind := range []engine.DType{engine.BF16, engine.F16} {
			size, weight, y, dx := engine.ImageSize{Height: 5, Width: 3}, f.newFrozenTensor(kind, 8, 9*3), b.New(15, 8), b.New(15, 3)
			b.Convolve(engine.Convolution{Size: size, Y: y, X: f.newTensor(15, 3), Weight: weight})
			b.Convolve(engine.Convolution{Size: size, Y: dx, X: f.newTensor(15, 8), Weight: weight, Transposed: true})
			all = append(all, y, dx)
		}
		return all
	})
}

func TestCallsExecuteInOrder(t *testing.T) {
	assertMatchesPortable(t, 0, func(f *fixture, b engine.Backend) []engine.Tensor {
		x := f.newTensor(400, 7)
		for i := range 1000 {
			to, from := f.random.IntN(200), 200+f.random.IntN(200)
			if i%2 == 0 {
				to, from = from, to
			}
			b.Copy(x.Slice(to, to+1), x.Slice(from, from+1))
		}
		y := f.newTensor(400, 7)
		for row := range 300 {
			b.Copy(y.Slice(row, row+1), x.Slice(399-row, 400-row))
		}
		x.Free()
		fresh := b.New(400, 7)
		b.Clear(y.Slice(5, 6))
		return []engine.Tensor{y, fresh}
	})
}

func TestLargeReductionsMatchPortable(t *testing.T) {
	assertMatchesPortable(t, 1e-5, func(f *fixture, b engine.Backend) []engine.Tensor {
		norm, x, weight := engine.Norm{Centered: true, Epsilon: 0.1}, f.newTensor(2, 9001), f.newTensor(1, 9001)
		y, dx, dweight, sums, loss := b.New(2, 9001), f.newTensor(2, 9001), f.newTensor(1, 9001), f.newTensor(1, 131), b.New(1, 1)
		b.Normalize(norm, y, x, weight, engine.Tensor{})
		b.NormalizeGrad(norm, dx, dweight, f.newTensor(2, 9001), x, weight, true)
		b.NormalizeGrad(norm, engine.Tensor{}, dweight, y, x, weight, false)
		b.AddRowSum(sums, f.newTensor(1100, 131))
		b.Write(loss, []float32{float32(b.CrossEntropy(x, []int32{9000, 4100}, 0.5))})
		return []engine.Tensor{y, dx, dweight, sums, x, loss}
	})
}

func TestAdamWMatchesPortable(t *testing.T) {
	assertMatchesPortable(t, 1e-6, func(f *fixture, b engine.Backend) []engine.Tensor {
		const n = 20003
		all := []engine.Tensor{f.newTensor(1, n), f.newTensor(1, n), b.New(1, n), b.New(1, n), b.New(1, 1)}
		part := func(i int) engine.Tensor { return all[i].View(1, 1, n-2) } // unaligned, like a parameter group's range
		for step := 1; step <= 3; step++ {
			b.Write(all[1], f.newMatrix(1, n).Data)
			b.Write(all[4], []float32{float32(b.SumSquares(part(1)))})
			b.AdamW(engine.AdamW{Step: step, LearningRate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-3, WeightDecay: 0.2, GradScale: 0.5}, part(0), part(1), part(2), part(3))
		}
		return all
	})
}

func TestArgMaxReturnsFirstMaximum(t *testing.T) {
	const cols = 2051
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		m, x := newFixture(b).newMatrix(5, cols), b.New(5, cols)
		m.Row(0)[0], m.Row(1)[cols-1], m.Row(2)[1030], m.Row(2)[900], m.Row(2)[2000] = 9, 8, 7, 7, 7
		for i := range cols {
			m.Row(3)[i], m.Row(4)[i] = float32(math.Inf(-1)), float32(math.NaN())
		}
		b.Write(x, m.Data)
		columns, maxima := make([]int32, 5), make([]float32, 5)
		b.ArgMax(columns, maxima, x)
		if !slices.Equal(columns, []int32{0, cols - 1, 900, 0, 0}) || fmt.Sprint(maxima) != "[9 8 7 -Inf NaN]" {
			t.Errorf("got maxima %v in columns %v, expected the first maximum of each row", maxima, columns)
		}
	})
}

func TestNonFiniteValuesPropagate(t *testing.T) {
	forEachDevice(t, func(t *testing.T, b engine.Backend) {
		x := b.New(1, 3)
		for _, row := range [][]float32{{1, float32(math.NaN()), 2}, {1, float32(math.Inf(1)), 2}} {
			b.Write(x, row)
			if squares, loss := b.SumSquares(x), b.CrossEntropy(x, []int32{0}, 1); squares < math.MaxFloat64 || loss < math.MaxFloat64 {
				t.Errorf("row %v: got sum of squares %g and loss %g, expected both to be non-finite", row, squares, loss)
			}
		}
	})
}

// A rank with no sample still makes every call.
func TestEmptyBatchLeavesGradientsUnchanged(t *testing.T) {
	assertMatchesPortable(t, 0, func(f *fixture, b engine.Backend) []engine.Tensor {
		x, row, square, filter, set := b.New(0, 8), f.newTensor(1, 8), f.newTensor(8, 8), f.newTensor(8, 72), f.newTensor(8, 8)
		size, kv, attention := engine.ImageSize{Height: 2, Width: 2}, []engine.KVBlock{{Keys: x, Values: x}}, engine.Attention{HeadSize: 8}
		b.Write(x, nil)
		b.Read(nil, x)
		b.Add(x, x, x)
		b.Scale(x, x, 2)
		b.AddRowSum(row, x)
		b.CopyRows(square, x, nil, true)
		b.MatMul(engine.MatMul{C: x, A: x, B: square, TransB: true, Bias: row, DecodeMode: true})
		b.MatMul(engine.MatMul{C: square, Addend: square, A: x, TransA: true, B: x})
		b.MatMul(engine.MatMul{C: set, A: x, TransA: true, B: x})
		b.Normalize(engine.Norm{}, x, x, row, row)
		b.NormalizeGrad(engine.Norm{}, x, row, x, x, row, true)
		b.NormalizeGroups(engine.GroupNorm{Size: size, Groups: 2}, x, x, row, row)
		b.NormalizeGroupsGrad(engine.GroupNorm{Size: size, Groups: 2}, x, row, row, x, x, row, true)
		b.Convolve(engine.Convolution{Size: size, Y: x, X: x, Weight: filter})
		b.ConvolveGrad(size, filter, x, x)
		b.Activate(engine.SiLU, x, x, x)
		b.ActivateGrad(engine.SiLU, x, x, x, x, x)
		b.ApplyRoPE(x, x, x, 8, false)
		b.Attend(attention, x, x, kv)
		b.AttendGrad(attention, x, kv, x, x, kv)
		b.ArgMax(nil, nil, x)
		b.Scale(row, row, float32(1+b.CrossEntropy(x, nil, 1)+b.SumSquares(x)))
		return []engine.Tensor{row, square, filter, set}
	})
}

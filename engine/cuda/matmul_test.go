//go:build gpu

package cuda_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"sketchlab/engine"
)

// sampleEighth returns a multiple of ⅛ within ±2. Products of such values sum exactly in any order.
func (c testBackend) sampleEighth() float32 { return float32(c.random.IntN(33)-16) / 8 }

// newOperand returns a tensor, aligned or not, whose elements round to multiples of ⅛,
// and those multiples.
func (c testBackend) newOperand(dtype engine.DType, rows, cols int) (engine.Tensor, []float32) {
	offset := c.random.IntN(2) * (1 + c.random.IntN(8))
	var values []float32
	var data []byte
	next := func() float32 {
		x := c.sampleEighth()
		values = append(values, x)
		if !c.exact && dtype != engine.BF16 {
			x *= 1 + float32(c.random.IntN(3)-1)*0x1p-10
		}
		return x
	}
	if dtype == engine.F32 {
		t := c.newTensor(1, offset+rows*cols, next)
		return t.View(offset, rows, cols), values[offset:]
	}
	for range offset + rows*cols {
		data = binary.LittleEndian.AppendUint16(data, dtype.Downcast(next()))
	}
	return c.Wrap(dtype, 1, offset+rows*cols, data).View(offset, rows, cols), values[offset:]
}

func TestMatMulIsExactOnRoundedOperands(t *testing.T) {
	forEachPrecision(t, func(t *testing.T, c testBackend) {
		r := c.random
		size := func() int {
			return []int{r.IntN(4), r.IntN(20), 8 * r.IntN(10), 8 * r.IntN(10), r.IntN(150)}[r.IntN(5)]
		}
		for range 600 {
			m, n, k, offset := size(), size(), size(), 4+r.IntN(3)/2
			whole := c.newTensor(1, offset+m*n+9, c.sampleEighth) // the elements around C must not change
			p := engine.MatMul{C: whole.View(offset, m, n), TransA: r.IntN(3) == 0, TransB: r.IntN(2) == 0, DecodeMode: r.IntN(3) == 0}
			newOperand := func(dtype engine.DType, transposed bool, rows, cols int) (engine.Tensor, func(i, j int) float32) {
				x, values := c.newOperand(dtype, rows, cols)
				if transposed {
					return x.View(0, cols, rows), func(i, j int) float32 { return values[j*rows+i] }
				}
				return x, func(i, j int) float32 { return values[i*cols+j] }
			}
			var left, right func(i, j int) float32
			p.A, left = newOperand(engine.F32, p.TransA, m, k)
			p.B, right = newOperand(engine.DType(r.IntN(3)), p.TransB, k, n)
			addend, bias := make([]float32, m*n), make([]float32, n)
			p.Addend = []engine.Tensor{{}, p.C, c.newTensor(m, n, c.sampleEighth)}[r.IntN(3)]
			if p.Addend.Exists() {
				addend = c.readTensor(p.Addend)
			}
			if r.IntN(2) == 0 {
				p.Bias = c.newTensor(1, n, c.sampleEighth)
				bias = c.readTensor(p.Bias)
			}
			expected := c.readTensor(whole)
			for index := range m * n {
				sum := addend[index] + bias[index%n]
				for l := range k {
					sum += left(index/n, l) * right(l, index%n)
				}
				expected[offset+index] = sum
			}
			c.MatMul(p)
			assertEqual(t, fmt.Sprintf("%d×%d×%d %+v", m, n, k, p), c.readTensor(whole), expected)
			for _, x := range []engine.Tensor{whole, p.A, p.B, p.Addend, p.Bias} {
				x.Free()
			}
		}
	})
}

func TestDecodeModeMatMulIsBatchInvariant(t *testing.T) {
	c := newTestBackend(t, 0, false)
	x, w, all, one := c.newNormalTensor(70, 1104), c.newNormalTensor(136, 1104), c.New(70, 136), c.New(1, 136)
	c.MatMul(engine.MatMul{C: all, A: x, B: w, TransB: true, DecodeMode: true})
	for _, i := range []int{0, 17, 63, 64, 69} {
		c.MatMul(engine.MatMul{C: one, A: x.Slice(i, i+1), B: w, TransB: true, DecodeMode: true})
		assertEqual(t, fmt.Sprint("row ", i), c.readTensor(one), c.readTensor(all.Slice(i, i+1)))
	}
}

// A product with the identity matrix exposes the bf16 copy that it read.
func TestEveryWriteInvalidatesOperandCopies(t *testing.T) {
	const n = 16
	c := newTestBackend(t, 0, false)
	i := -1
	identity := c.newTensor(n, n, func() float32 { i++; return float32(1 - min(i%(n+1), 1)) })
	x, y, other, row, none := c.newNormalTensor(n, n), c.New(n, n), c.newNormalTensor(n, n), c.newNormalTensor(1, n), engine.Tensor{}
	size, attention := engine.ImageSize{Height: 4, Width: 4}, engine.Attention{HeadSize: 8, Scale: 1, KeyRanges: slices.Repeat([]engine.Range{{End: n}}, n)}
	blocks, decodeAttention := []engine.KVBlock{{Keys: other, Values: other}}, attention
	decodeAttention.DecodeMode = true
	for name, write := range map[string]func(){
		"Write":                 func() { c.Write(x.Slice(n-1, n), c.readTensor(row)) },
		"Copy":                  func() { c.Copy(x.View(n*n-1, 1, 1), row.View(0, 1, 1)) },
		"Clear":                 func() { c.Clear(x.Slice(0, 1)) },
		"CopyRows":              func() { c.CopyRows(x, other, []engine.RowCopy{{To: 3, Rows: 1}}, true) },
		"Add":                   func() { c.Add(x, x, other) },
		"Scale":                 func() { c.Scale(x, x, 1.1) },
		"AddRowSum":             func() { c.AddRowSum(x.Slice(2, 3), other) },
		"MatMul":                func() { c.MatMul(engine.MatMul{C: x, Addend: x, A: other, B: other}) },
		"MatMul onto A":         func() { c.MatMul(engine.MatMul{C: x, Addend: x, A: x, B: other, TransB: true, DecodeMode: true}) },
		"Normalize":             func() { c.Normalize(engine.Norm{}, x, other, row, none) },
		"NormalizeGrad":         func() { c.NormalizeGrad(engine.Norm{}, x, none, identity, other, row, true) },
		"NormalizeGroups":       func() { c.NormalizeGroups(engine.GroupNorm{Size: size, Groups: 2}, x, other, row, row) },
		"Convolve":              func() { c.Convolve(engine.Convolution{Size: size, Y: x, X: other, Weight: c.newNormalTensor(n, 9*n)}) },
		"Activate":              func() { c.Activate(engine.GELU, x, x, other) },
		"ActivateGrad":          func() { c.ActivateGrad(engine.SiLU, x, y, x, other, other) },
		"dgated":                func() { c.ActivateGrad(engine.SiLU, y, x, other, other, other) },
		"ApplyRoPE":             func() { c.ApplyRoPE(x, x, other, n, false) },
		"Attend":                func() { c.Attend(attention, x, other, blocks) },
		"Attend in decode mode": func() { c.Attend(decodeAttention, x, other, blocks) },
		"AttendGrad":            func() { c.AttendGrad(attention, y, []engine.KVBlock{{Keys: x, Values: x}}, other, other, blocks) },
		"CrossEntropy":          func() { c.CrossEntropy(x, make([]int32, n), 1) },
		"AdamW": func() {
			c.AdamW(engine.AdamW{Step: 1, LearningRate: 0.1, Epsilon: 1, GradScale: 1}, x, y, c.New(n, n), c.New(n, n))
		},
	} {
		for _, p := range []engine.MatMul{{C: y, A: x, B: identity}, {C: y, A: identity, B: x}} {
			c.Copy(x, c.newNormalTensor(n, n))
			c.MatMul(p)
			write()
			c.MatMul(p)
			expected := c.readTensor(x)
			for i, v := range expected {
				expected[i] = toBF16(v)
			}
			assertEqual(t, "after "+name, c.readTensor(y), expected)
		}
	}
}

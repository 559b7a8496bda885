//go:build gpu

package cuda_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"sketchlab/engine"
)

// A boundedSum is an element of a result, and the sum of its terms' magnitudes, which scales its error bound.
type boundedSum struct{ value, magnitude float64 }

func (s *boundedSum) addTerm(weight, weightMagnitude float64, x float32) {
	s.value, s.magnitude = s.value+weight*float64(x), s.magnitude+weightMagnitude*math.Abs(float64(x))
}

// computeReferenceAttention computes y, dq, dk and dv by definition. With inputs that are exact
// in bf16, the kernels round only P and dS, each with relative error u. So the error of y and dv is at most
// u times their magnitude, and that of dy · y is u · Σ|dy| · magnitude(y), which propagates to dS.
func computeReferenceAttention(a engine.Attention, groupSize int, q, dy, k, v []float32) (y, dq, dk, dv []boundedSum) {
	y, dq, dk, dv = make([]boundedSum, len(q)), make([]boundedSum, len(q)), make([]boundedSum, len(k)), make([]boundedSum, len(k))
	size, scale := a.HeadSize, float64(a.Scale)
	heads := len(q) / len(a.KeyRanges) / size
	dot := func(a, b []float32) (sum float64) {
		for i := range size {
			sum += float64(a[i]) * float64(b[i])
		}
		return sum
	}
	for offset := 0; offset < len(q); offset += size {
		r, head := a.KeyRanges[offset/size/heads], offset/size%heads
		key := func(j int) int { return ((r.Start+j)*heads + head) / groupSize * size }
		p, total := make([]float64, r.Len()), 0.0
		for j := range p {
			p[j] = math.Exp(scale * dot(q[offset:], k[key(j):]))
			total += p[j]
		}
		for j := range p {
			p[j] /= total
			for d := range size {
				y[offset+d].addTerm(p[j], p[j], v[key(j)+d])
				dv[key(j)+d].addTerm(p[j], p[j], dy[offset+d])
			}
		}
		var delta boundedSum
		for d := range size {
			delta.addTerm(y[offset+d].value, y[offset+d].magnitude, dy[offset+d])
		}
		for j := range p {
			ds := scale * p[j] * (dot(dy[offset:], v[key(j):]) - delta.value)
			dsMagnitude := math.Abs(ds) + scale*p[j]*delta.magnitude
			for d := range size {
				dq[offset+d].addTerm(ds, dsMagnitude, k[key(j)+d])
				dk[key(j)+d].addTerm(ds, dsMagnitude, q[offset+d])
			}
		}
	}
	return y, dq, dk, dv
}

func assertWithinBound(t *testing.T, name string, got []float32, expected []boundedSum, u float64) {
	t.Helper()
	values := make([]float32, len(expected))
	for i, s := range expected {
		values[i] = float32(s.value)
	}
	assertClose(t, name, got, values, func(i int) float64 { return u * expected[i].magnitude })
}

// newKeyRanges returns ranges over 260 keys: a long causal sequence, a sliding window,
// keys that no query attends to, and queries out of order.
func newKeyRanges() (keyRanges []engine.Range) {
	for i := range 135 {
		keyRanges = append(keyRanges, engine.Range{End: i + 1})
	}
	for i := range 40 {
		keyRanges = append(keyRanges, engine.Range{Start: 135 + i, End: 142 + i})
	}
	return append(keyRanges, engine.Range{Start: 190, End: 260}, engine.Range{Start: 3, End: 70}, engine.Range{Start: 259, End: 260})
}

// splitKVBlocks splits 260 keys unevenly into new tensors, with the values stored before the keys.
func (c testBackend) splitKVBlocks(k, v engine.Tensor) (blocks []engine.KVBlock) {
	for _, r := range [][2]int{{0, 1}, {1, 100}, {100, 100}, {100, 260}} {
		rows := r[1] - r[0]
		both := c.New(2*rows, k.Cols)
		block := engine.KVBlock{Keys: both.Slice(rows, 2*rows), Values: both.Slice(0, rows)}
		c.Copy(block.Keys, k.Slice(r[0], r[1]))
		c.Copy(block.Values, v.Slice(r[0], r[1]))
		blocks = append(blocks, block)
	}
	return blocks
}

func TestAttentionMatchesReference(t *testing.T) {
	forEachPrecision(t, func(t *testing.T, c testBackend) {
		const float32Error = 1e-5
		u := 0x1p-8 + float32Error*4 // and the products of two errors
		if c.exact {
			u = float32Error
		}
		for _, s := range [][3]int{{5, 1, 9}, {64, 1, 1}, {72, 2, 1}, {128, 1, 2}, {256, 1, 1}} {
			t.Run(fmt.Sprint(s), func(t *testing.T) {
				size, heads, groupSize := s[0], s[1], s[2]
				a := engine.Attention{HeadSize: size, Scale: float32(1 / math.Sqrt(float64(size))), KeyRanges: newKeyRanges()}
				rows, cols := len(a.KeyRanges), heads*groupSize*size
				q, dy, k, v := c.newNormalTensor(rows, cols), c.newNormalTensor(rows, cols), c.newNormalTensor(260, heads*size), c.newNormalTensor(260, heads*size)
				expectedY, expectedDQ, expectedDK, expectedDV := computeReferenceAttention(a, groupSize, c.readTensor(q), c.readTensor(dy), c.readTensor(k), c.readTensor(v))

				y, dq, zeros := c.newNormalTensor(rows, cols), c.newNormalTensor(rows, cols), c.New(260, k.Cols)
				blocks, dblocks := c.splitKVBlocks(k, v), c.splitKVBlocks(zeros, zeros)
				c.Attend(a, y, q, blocks)
				c.AttendGrad(a, dq, dblocks, dy, q, blocks)
				var dk, dv []float32
				for _, block := range dblocks {
					dk, dv = append(dk, c.readTensor(block.Keys)...), append(dv, c.readTensor(block.Values)...)
				}
				assertWithinBound(t, "y", c.readTensor(y), expectedY, u)
				assertWithinBound(t, "dq", c.readTensor(dq), expectedDQ, u)
				assertWithinBound(t, "dk", dk, expectedDK, u)
				assertWithinBound(t, "dv", dv, expectedDV, u)

				a.DecodeMode, a.KeyRanges = true, a.KeyRanges[128:]
				c.Attend(a, y.Slice(128, rows), q.Slice(128, rows), blocks)
				assertWithinBound(t, "y in decode mode", c.readTensor(y.Slice(128, rows)), expectedY[128*cols:], float32Error)
			})
		}
	})
}

func TestAttentionIsBatchInvariant(t *testing.T) {
	c := newTestBackend(t, 0, false)
	q, k, v := c.newNormalTensor(107, 32), c.newNormalTensor(107, 16), c.newNormalTensor(107, 16)
	for _, decodeMode := range []bool{false, true} {
		attendLastSequence := func(lengths ...int) []float32 {
			a := engine.Attention{HeadSize: 16, Scale: 0.25, DecodeMode: decodeMode}
			for _, length := range lengths {
				for i, start := 0, len(a.KeyRanges); i < length; i++ {
					a.KeyRanges = append(a.KeyRanges, engine.Range{Start: start, End: start + i + 1})
				}
			}
			rows := len(a.KeyRanges)
			y := c.New(rows, 32)
			c.Attend(a, y, q.Slice(107-rows, 107), []engine.KVBlock{{Keys: k.Slice(107-rows, 107), Values: v.Slice(107-rows, 107)}})
			return c.readTensor(y.Slice(rows-70, rows))
		}
		assertEqual(t, fmt.Sprint("DecodeMode=", decodeMode), attendLastSequence(37, 70), attendLastSequence(70))
	}
}

func TestAttentionMemoryIsLinear(t *testing.T) {
	measureBytes := func(length int) int {
		c := newTestBackend(t, 0, false)
		x, dx := c.newNormalTensor(length, 16), c.New(length, 16)
		a := engine.Attention{HeadSize: 16, Scale: 0.25, KeyRanges: slices.Repeat([]engine.Range{{End: length}}, length)}
		c.AttendGrad(a, c.New(length, 16), []engine.KVBlock{{Keys: dx, Values: dx}}, x, x, []engine.KVBlock{{Keys: x, Values: x}})
		return c.AllocatedBytes()
	}
	if short, long := measureBytes(128), measureBytes(512); long > 4*short {
		t.Errorf("got %d bytes for 128 tokens and %d for 512, expected at most 4× as many", short, long)
	}
}

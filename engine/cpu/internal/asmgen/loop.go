package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/reg"
)

// A cursor is one vector's position in a loop over float32 arrays.
type cursor struct {
	g            *generator
	index        gpRegister
	vectorOffset int          // vectors past index
	mask         reg.Register // of the active lanes; nil if all are
}

// emitVectorLoop emits body for every whole vector of n elements, and once more, masked, for those
// that remain.
func (g *generator) emitVectorLoop(n gpRegister, body func(c cursor)) {
	g.emitInterleavedLoop(n, 1, body)
}

// emitInterleavedLoop is like emitVectorLoop, and interleaves ways vectors while that many remain.
func (g *generator) emitInterleavedLoop(n gpRegister, ways int, body func(c cursor)) {
	index, remaining, end := g.GP64(), g.copyRegister(n), g.newLabel()
	g.XORQ(index, index)
	for _, ways := range slices.Compact([]int{ways, 1}) {
		g.emitLoop(remaining, ways*g.isa.lanes, func() {
			g.interleave(ways, func(i int) { body(cursor{g: g, index: index, vectorOffset: i}) })
			g.ADDQ(newImmediate(ways*g.isa.lanes), index)
		})
	}
	g.TESTQ(remaining, remaining)
	g.JZ(end)
	body(cursor{g: g, index: index, mask: g.buildLaneMask(remaining)})
	g.emitLabel(end)
}

// buildLaneMask returns the mask of the first n lanes.
func (g *generator) buildLaneMask(n gpRegister) reg.Register {
	scratch := g.GP64()
	if g.isAVX512() {
		mask := g.K()
		g.MOVQ(newImmediate(-1), scratch)
		g.BZHIQ(n, scratch, scratch)
		g.KMOVW(scratch.As32(), mask)
		return mask
	}
	table := g.defineTable("laneMasks", append(slices.Repeat([]uint32{math.MaxUint32}, 8), make([]uint32, 8)...)...)
	mask, negated := g.YMM(), g.copyRegister(n)
	g.NEGQ(negated)
	g.LEAQ(table, scratch)
	g.VMOVUPS(mem{Base: scratch, Index: negated, Scale: 4, Disp: 32}, mask)
	return mask
}

func (c cursor) address(array gpRegister) mem {
	return mem{Base: array, Index: c.index, Scale: 4, Disp: 4 * c.g.isa.lanes * c.vectorOffset}
}

// load reads an array at c. Inactive lanes are zero.
func (c cursor) load(array gpRegister) vec {
	v, address := c.g.newVector(), c.address(array)
	switch {
	case c.mask == nil:
		c.g.VMOVUPS(address, v)
	case c.g.isAVX512():
		c.g.VMOVUPS_Z(address, c.mask, v)
	default:
		c.g.VMASKMOVPS(address, c.mask, v)
	}
	return v
}

func (c cursor) store(array gpRegister, v vec) {
	address := c.address(array)
	switch {
	case c.mask == nil:
		c.g.VMOVUPS(v, address)
	case c.g.isAVX512():
		c.g.VMOVUPS(v, c.mask, address)
	default:
		c.g.VMASKMOVPS(v, c.mask, address)
	}
}

// pad returns v with filler in its inactive lanes, for a reduction.
func (c cursor) pad(v vec, filler float64) vec {
	if c.mask == nil {
		return v
	}
	padded := c.g.loadLiteral(filler)
	if c.g.isAVX512() {
		c.g.VMOVAPS(v, c.mask, padded)
	} else {
		c.g.VBLENDVPS(c.mask, v, padded, padded)
	}
	return padded
}

// emitSum returns, in every lane, the sum of term over n elements. The term must be zero in
// inactive lanes.
func (g *generator) emitSum(n gpRegister, term func(c cursor) vec) vec {
	sum := g.loadZero()
	g.emitVectorLoop(n, func(c cursor) { g.VADDPS(term(c), sum, sum) })
	return g.reduceLanes(g.VADDPS, sum)
}

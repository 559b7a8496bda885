package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

const (
	dotCols       = 4
	maxStreamRows = 3
)

// emitDotKernel processes as many rows of b at a time as saturate the FMA units and fit the
// registers, which hold their dot products with every row of a.
func (g *generator) emitDotKernel(t dtype) {
	g.emitFunction("dot"+t.name, "(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, prefetchOffset, prefetchStep int)", func() {
		g.emitSwitch(g.loadInt("rows"), tileRows, func(height int) {
			widths := []int{dotCols}
			if height == 1 {
				widths = []int{2 * dotCols, dotCols}
			} else if height*dotCols > tileRows*g.isa.tileVectors {
				widths = []int{dotCols / 2}
			}
			out, next, bStride, cols, prefetchOffset := g.loadBase("c"), g.loadBase("b"), g.loadInt("bStride"), g.loadInt("cols"), g.loadInt("prefetchOffset")
			g.ADDQ(next, prefetchOffset)
			load := g.newLoader(t, height != 3)
			for _, width := range widths {
				prefetchStep := g.GP64()
				g.IMUL3Q(newImmediate(width), g.loadInt("prefetchStep"), prefetchStep)
				g.emitLoop(cols, width, func() {
					a, b := g.newRowPointers(g.loadBase("a"), g.loadStride("aStride"), height), g.newRowPointers(next, bStride, width)
					g.LEAQ(mem{Base: next, Index: bStride, Scale: uint8(width)}, next)
					sums := g.emitDotLoop(t, load, a, b, g.loadInt("depth"), height, width, func() {
						for offset := 0; offset < width*g.isa.lanes*t.size; offset += cacheLineSize {
							g.PREFETCHT0(mem{Base: prefetchOffset, Disp: offset})
						}
						g.ADDQ(prefetchStep, prefetchOffset)
					})
					g.addLaneSums(g.newRowPointers(out, g.loadStride("cStride"), height), sums)
					g.ADDQ(newImmediate(4*width), out)
				})
			}
		})
	})
}

// emitStreamDotKernel is the dot kernel for a few rows, which are memory-bound. It reads one row
// from each quarter of b at a time, because the hardware prefetcher follows four long streams 1.5×
// faster than software prefetches one.
func (g *generator) emitStreamDotKernel(t dtype) {
	g.emitFunction("streamDot"+t.name, "(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, quarterCols, depth, depthBlock int)", func() {
		g.emitSwitch(g.loadInt("rows"), maxStreamRows, func(height int) {
			out, next, quarterStride, load := g.loadBase("c"), g.loadBase("b"), g.loadInt("bStride"), g.newLoader(t, height != 3)
			g.IMULQ(g.loadInt("quarterCols"), quarterStride)
			g.emitLoop(g.loadInt("quarterCols"), 1, func() {
				a, b, remaining := g.newRowPointers(g.loadBase("a"), g.loadStride("aStride"), height), g.newRowPointers(next, quarterStride, dotCols), g.loadInt("depth")
				g.emitLoop(remaining, 1, func() {
					depth := g.loadInt("depthBlock")
					g.CMPQ(depth, remaining)
					g.CMOVQGT(remaining, depth)
					g.SUBQ(depth, remaining)
					g.INCQ(remaining) // offsets emitLoop's decrement
					sums := g.emitDotLoop(t, load, a, b, depth, height, dotCols, func() {
						for j := range dotCols {
							g.PREFETCHT0(b.address(j, 8*cacheLineSize))
						}
					})
					g.addStridedLaneSums(g.copyRegister(out), sums)
				})
				g.ADDQ(g.loadInt("bStride"), next)
				g.ADDQ(newImmediate(4), out)
			})
		})
	})
}

// emitDotLoop returns the per-lane dot products of rows of a and b, and advances both by depth
// elements. It emits prefetch in each iteration.
func (g *generator) emitDotLoop(t dtype, load loader, a, b rowPointers, depth gpRegister, height, width int, prefetch func()) [][]vec {
	sums := buildVectorGrid(height, width, func(int, int) vec { return g.loadZero() })
	g.emitLoop(depth, g.isa.lanes, func() {
		prefetch()
		g.addOuterProduct(sums, func(i int) vec { return g.loadVector(a.address(i, 0)) }, func(j int) vec { return load(b.address(j, 0), g.newVector()) })
		g.advanceRows(a, newImmediate(4*g.isa.lanes))
		g.advanceRows(b, newImmediate(t.size*g.isa.lanes))
	})
	return sums
}

// addStridedLaneSums is like addLaneSums, for elements that are a quarter of a row apart.
func (g *generator) addStridedLaneSums(row gpRegister, sums [][]vec) {
	for _, rowSums := range sums {
		sum, address, element := g.sumLanes(rowSums).AsX(), g.copyRegister(row), g.XMM()
		for range rowSums {
			g.VADDSS(mem{Base: address}, sum, element)
			g.VMOVSS(element, mem{Base: address})
			g.VPERMILPS(operand.U8(0x39), sum, sum) // the next lane
			g.ADDQ(g.loadStride("quarterCols"), address)
		}
		g.ADDQ(g.loadStride("cStride"), row)
	}
}

// addLaneSums adds the sum of each vector's lanes to its element of c, for rows of two vectors or a
// multiple of four.
func (g *generator) addLaneSums(c rowPointers, sums [][]vec) {
	if len(sums[0]) > 2 {
		for i, row := range sums {
			for j := 0; j < len(row); j += 4 {
				sum := g.sumLanes(row[j:]).AsX()
				g.VADDPS(c.address(i, 4*j), sum, sum)
				g.VMOVUPS(sum, c.address(i, 4*j))
			}
		}
		return
	}
	for i := 0; i < len(sums); i += 2 {
		below := min(i+1, len(sums)-1) // an odd last row pairs with itself
		sum, old := g.sumLanes(slices.Concat(sums[i], sums[below])).AsX(), g.XMM()
		g.VMOVSD(c.address(i, 0), old)
		g.VMOVHPS(c.address(below, 0), old, old)
		g.VADDPS(old, sum, sum)
		g.VMOVLPS(sum, c.address(i, 0))
		g.VMOVHPS(sum, c.address(below, 0))
	}
}

// sumLanes returns the sums of four vectors in the lowest four lanes.
func (g *generator) sumLanes(v []vec) vec {
	pair := func(a, b vec) vec { return g.add(g.emitBinary(g.VUNPCKLPS, a, b), g.emitBinary(g.VUNPCKHPS, a, b)) }
	ab, cd := pair(v[0], v[1]), pair(v[2], v[3])
	sums := g.add(g.emitBinary(g.VUNPCKLPD, ab, cd), g.emitBinary(g.VUNPCKHPD, ab, cd))
	g.reduceTo128Bits(g.VADDPS, sums)
	return sums
}

package main

import (
	"github.com/mmcloughlin/avo/operand"
)

const (
	tileRows      = 6
	unrollFactor  = 4  // makes the exit branch of a short loop predictable
	cacheLineSize = 64 // bytes in a cache line
)

// rowPointers addresses consecutive rows of a matrix, with a base register for every third.
type rowPointers struct {
	bases  []gpRegister
	stride gpRegister
}

func (g *generator) newRowPointers(base, stride gpRegister, count int) rowPointers {
	r := rowPointers{[]gpRegister{g.copyRegister(base)}, stride}
	for i := 3; i < count; i += 3 {
		next := g.GP64()
		g.LEAQ(r.address(i-1, 0), next)
		g.ADDQ(stride, next)
		r.bases = append(r.bases, next)
	}
	return r
}

func (r rowPointers) address(i, offset int) mem {
	m := mem{Base: r.bases[i/3], Disp: offset}
	if i%3 > 0 {
		m.Index, m.Scale = r.stride, uint8(i%3)
	}
	return m
}

func (g *generator) advanceRows(r rowPointers, by operand.Op) {
	for _, base := range r.bases {
		g.ADDQ(by, base)
	}
}

// buildVectorGrid returns height × width vectors.
func buildVectorGrid(height, width int, vector func(i, j int) vec) [][]vec {
	g := make([][]vec, height)
	for i := range g {
		for j := range width {
			g[i] = append(g[i], vector(i, j))
		}
	}
	return g
}

// emitMicroKernel iterates over the bands of c, the panels in a band, and the tiles in a panel.
func (g *generator) emitMicroKernel() {
	g.emitFunction("gemmMicroKernel", "(c []float32, cStride int, addend []float32, addendStride int, a []float32, aStride, aStep int, b []float32, bStride, panelStride, rows, cols, depth, bandRows int)", func() {
		remainingRows := g.loadInt("rows")
		g.emitLoop(remainingRows, 1, func() {
			b, remainingCols := g.loadBase("b"), g.loadInt("cols")
			panel := func(width int) { g.emitPanel(b, remainingRows, remainingCols, width) }
			g.emitLoop(remainingCols, g.isa.tileVectors*g.isa.lanes, func() {
				panel(g.isa.tileVectors)
				g.ADDQ(g.loadStride("panelStride"), b)
			})
			vectors := g.copyRegister(remainingCols)
			g.SHRQ(operand.U8(g.isa.lanes/8+2), vectors)
			g.emitSwitch(vectors, g.isa.tileVectors-1, panel)
			g.SUBQ(g.loadInt("bandRows"), remainingRows)
			g.INCQ(remainingRows) // offsets emitLoop's decrement
		})
	})
}

// emitPanel computes a band's part of one panel, which is width vectors wide.
func (g *generator) emitPanel(b, remainingRows, remainingCols gpRegister, width int) {
	row, col, rows := g.loadInt("rows"), g.loadInt("cols"), g.loadInt("bandRows")
	g.SUBQ(remainingRows, row)
	g.SUBQ(remainingCols, col)
	g.CMPQ(rows, remainingRows)
	g.CMOVQGT(remainingRows, rows)
	c, addend := g.computeAddress("c", g.loadStride("cStride"), row, col, 4), g.computeAddress("addend", g.loadStride("addendStride"), row, col, 4)
	g.XORQ(col, col)
	a := g.computeAddress("a", g.loadStride("aStride"), row, col, 4)
	g.emitLoop(rows, tileRows, func() {
		g.emitTile(c, addend, a, b, tileRows, width)
		g.advanceTile(c, g.loadStride("cStride"))
		g.advanceTile(addend, g.loadStride("addendStride"))
		g.advanceTile(a, g.loadStride("aStride"))
	})
	g.emitSwitch(rows, tileRows-1, func(height int) { g.emitTile(c, addend, a, b, height, width) })
}

// emitTile keeps a tile of c in registers and adds one outer product at a time.
func (g *generator) emitTile(cBase, addendBase, aBase, bBase gpRegister, height, width int) {
	size := 4 * g.isa.lanes
	addend := g.newRowPointers(addendBase, g.loadStride("addendStride"), height)
	sums := buildVectorGrid(height, width, func(i, j int) vec { return g.loadVector(addend.address(i, j*size)) })
	if height == tileRows {
		g.prefetchNextTile(addend, width*size)
	}

	a, aStep := g.newRowPointers(aBase, g.loadStride("aStride"), height), g.loadStride("aStep")
	b, bStride, depth := g.copyRegister(bBase), g.loadStride("bStride"), g.loadInt("depth")
	addTerm := func() {
		g.addOuterProduct(sums, func(i int) vec { return g.broadcast(a.address(i, 0)) }, func(j int) vec { return g.loadVector(mem{Base: b, Disp: j * size}) })
		g.advanceRows(a, aStep)
		g.ADDQ(bStride, b)
	}
	if height == tileRows && width == g.isa.tileVectors {
		g.emitLoop(depth, unrollFactor, func() {
			for range unrollFactor {
				g.PREFETCHT0(mem{Base: b, Index: bStride, Scale: 8})
				addTerm()
			}
		})
	}
	g.emitLoop(depth, 1, addTerm)

	c := g.newRowPointers(cBase, g.loadStride("cStride"), height)
	for i := range height {
		for j := range width {
			g.VMOVUPS(sums[i][j], c.address(i, j*size))
		}
	}
}

// advanceTile advances an address by tileRows rows.
func (g *generator) advanceTile(address, stride gpRegister) {
	g.LEAQ(mem{Base: address, Index: stride, Scale: 2}, address)
	g.LEAQ(mem{Base: address, Index: stride, Scale: 4}, address)
}

// prefetchNextTile prefetches the tile below r. A weight's gradient would otherwise stall on main
// memory.
func (g *generator) prefetchNextTile(r rowPointers, bytes int) {
	skip := g.newLabel()
	g.CMPQ(g.loadInt("depth"), newImmediate(128)) // at a small depth the prefetch costs more than it saves
	g.JLE(skip)
	g.advanceTile(r.bases[0], r.stride)
	below := g.newRowPointers(r.bases[0], r.stride, tileRows)
	for i := range tileRows {
		for offset := 0; offset < bytes; offset += cacheLineSize {
			g.PREFETCHT1(below.address(i, offset))
		}
	}
	g.emitLabel(skip)
}

// addOuterProduct adds left(i) · right(j) to each sums[i][j]. It holds the shorter operand in
// registers, and loads the other one vector at a time.
func (g *generator) addOuterProduct(sums [][]vec, left, right func(int) vec) {
	height, width := len(sums), len(sums[0])
	accumulator := func(held, streamed int) vec { return sums[held][streamed] }
	if height > width {
		height, width = width, height
		left, right = right, left
		accumulator = func(held, streamed int) vec { return sums[streamed][held] }
	}
	held := buildVectorGrid(1, height, func(_, i int) vec { return left(i) })[0]
	for j := range width {
		streamed := right(j)
		for i, v := range held {
			g.VFMADD231PS(streamed, v, accumulator(i, j))
		}
	}
}

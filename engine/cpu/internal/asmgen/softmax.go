package main

import (
	"math"
	"slices"
)

func (g *generator) emitSoftmaxKernel() {
	g.emitFunction("softmax", "(x []float32, scale, gain float32) (maximum, sum float32)", func() {
		x, n, scale := g.loadBase("x"), g.loadLen("x"), g.loadScalar("scale")
		maximum := g.loadLiteral(math.Inf(-1))
		g.emitVectorLoop(n, func(c cursor) { g.VMAXPS(c.pad(c.load(x), math.Inf(-1)), maximum, maximum) })
		maximum = g.reduceLanes(g.VMAXPS, maximum)
		sum := g.emitSum(n, func(c cursor) vec {
			e := g.exp(g.mul(g.sub(c.load(x), maximum), scale))
			c.store(x, e)
			return c.pad(e, 0)
		})
		factor := g.div(g.loadScalar("gain"), sum)
		g.emitVectorLoop(n, func(c cursor) { c.store(x, g.mul(c.load(x), factor)) })
		g.storeResult(0, maximum)
		g.storeResult(1, sum)
	})
}

// emitColumnLoop emits body for each vector of cols, given its offset in bytes.
func (g *generator) emitColumnLoop(body func(column gpRegister)) {
	column := g.GP64()
	g.XORQ(column, column)
	g.emitLoop(g.loadInt("cols"), g.isa.lanes, func() {
		body(column)
		g.ADDQ(newImmediate(4*g.isa.lanes), column)
	})
}

// emitRowLoop emits body for one vector of each row of the named matrices, with ways rows
// interleaved.
func (g *generator) emitRowLoop(column gpRegister, ways int, body func(address []mem), matrices ...string) {
	offset, stride, rows := g.copyRegister(column), g.loadStride("stride"), g.loadInt("rows")
	var bases []gpRegister
	for _, name := range matrices {
		bases = append(bases, g.loadBase(name))
	}
	for _, ways := range slices.Compact([]int{ways, 1}) {
		g.emitLoop(rows, ways, func() {
			address := make([][]mem, ways)
			for i := range address {
				row := g.copyRegister(offset)
				for _, base := range bases {
					address[i] = append(address[i], mem{Base: base, Index: row, Scale: 1})
				}
				g.ADDQ(stride, offset)
			}
			g.interleave(ways, func(i int) { body(address[i]) })
		})
	}
}

func (g *generator) loadVector(address mem) vec {
	return g.newLoader(f32, false)(address, g.newVector())
}

func (g *generator) emitMaskKernel() {
	g.emitFunction("applyMask", "(x []float32, stride, rows, cols int, first, last []float32, row float32)", func() {
		g.emitColumnLoop(func(column gpRegister) {
			bound := func(name string) vec { return g.loadVector(mem{Base: g.loadBase(name), Index: column, Scale: 1}) }
			afterFirst, beforeLast, one, zero := g.sub(g.loadScalar("row"), bound("first")), g.sub(bound("last"), g.loadScalar("row")), g.loadLiteral(1), g.loadZero()
			g.emitRowLoop(column, 1, func(address []mem) {
				g.VMOVUPS(g.fma(g.emitBinary(g.VMINPS, g.emitBinary(g.VMINPS, afterFirst, beforeLast), zero), g.loadLiteral(1e30), g.loadVector(address[0])), address[0])
				g.VADDPS(one, afterFirst, afterFirst)
				g.VSUBPS(one, beforeLast, beforeLast)
			}, "x")
		})
	})
}

func (g *generator) emitSoftmaxColumnsKernel() {
	g.emitFunction("softmaxColumns", "(x []float32, stride, rows, cols int, scale float32)", func() {
		g.emitColumnLoop(func(column gpRegister) {
			maximum, sum := g.loadLiteral(math.Inf(-1)), g.loadZero()
			g.emitRowLoop(column, 4, func(address []mem) { g.VMAXPS(g.loadVector(address[0]), maximum, maximum) }, "x")
			g.emitRowLoop(column, 3, func(address []mem) {
				e := g.exp(g.mul(g.sub(g.loadVector(address[0]), maximum), g.loadScalar("scale")))
				e = g.emitBinary(g.VMAXPS, g.loadZero(), g.sub(e, g.loadLiteral(1e-26))) // flushes exp's clamped minimum to zero
				g.VMOVUPS(e, address[0])
				g.VADDPS(e, sum, sum)
			}, "x")
			factor := g.div(g.loadLiteral(1), sum)
			g.emitRowLoop(column, 4, func(address []mem) { g.VMOVUPS(g.mul(g.loadVector(address[0]), factor), address[0]) }, "x")
		})
	})
}

func (g *generator) emitSoftmaxColumnsGradKernel() {
	g.emitFunction("softmaxColumnsGrad", "(d, p []float32, stride, rows, cols int, scale float32)", func() {
		g.emitColumnLoop(func(column gpRegister) {
			mean, scale := g.loadZero(), g.loadScalar("scale")
			g.emitRowLoop(column, 1, func(address []mem) { g.VFMADD231PS(address[0], g.loadVector(address[1]), mean) }, "d", "p")
			g.emitRowLoop(column, 1, func(address []mem) {
				g.VMOVUPS(g.mul(g.sub(g.loadVector(address[0]), mean), g.mul(g.loadVector(address[1]), scale)), address[0])
			}, "d", "p")
		})
	})
}

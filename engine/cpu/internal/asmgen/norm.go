package main

// computeMeanIfCentered returns the mean of term for a layer norm, and zero otherwise.
func (g *generator) computeMeanIfCentered(n gpRegister, term func(c cursor) vec) vec {
	mean, centered, done := g.loadZero(), g.GP64(), g.newLabel()
	g.Load(g.Param("centered"), centered)
	g.TESTQ(centered, centered)
	g.JZ(done)
	g.VMULPS(g.emitSum(n, term), g.loadScalar("invCount"), mean)
	g.emitLabel(done)
	return mean
}

// computeMoments returns x's mean, or 0 unless centered, and its reciprocal standard deviation.
func (g *generator) computeMoments(x, n gpRegister) (mean, scale vec) {
	mean = g.computeMeanIfCentered(n, func(c cursor) vec { return c.load(x) })
	squares := g.emitSum(n, func(c cursor) vec {
		d := c.pad(g.sub(c.load(x), mean), 0)
		return g.mul(d, d)
	})
	return mean, g.div(g.loadLiteral(1), g.sqrt(g.fma(squares, g.loadScalar("invCount"), g.loadScalar("epsilon"))))
}

func (g *generator) emitNormalizeKernel() {
	g.emitFunction("normalize", "(y, x, weight, bias []float32, centered bool, invCount, epsilon float32)", func() {
		y, x, weight, bias, n := g.loadBase("y"), g.loadBase("x"), g.loadBase("weight"), g.loadBase("bias"), g.loadLen("x")
		mean, scale := g.computeMoments(x, n)
		g.emitVectorLoop(n, func(c cursor) {
			c.store(y, g.fma(g.mul(g.sub(c.load(x), mean), scale), c.load(weight), c.load(bias)))
		})
	})
}

func (g *generator) emitNormalizeGradKernel() {
	g.emitFunction("normalizeGrad", "(dx, addend, dweight, dy, x, weight []float32, centered bool, invCount, epsilon float32)", func() {
		dy, x, weight, n := g.loadBase("dy"), g.loadBase("x"), g.loadBase("weight"), g.loadLen("x")
		mean, scale := g.computeMoments(x, n)
		normalized := func(c cursor) vec { return g.mul(g.sub(c.load(x), mean), scale) }
		dnormalized := func(c cursor) vec { return g.mul(c.load(dy), c.load(weight)) }

		projection := g.mul(g.emitSum(n, func(c cursor) vec { return g.mul(dnormalized(c), normalized(c)) }), g.loadScalar("invCount"))
		shift := g.computeMeanIfCentered(n, dnormalized)
		dx, addend, dweight := g.loadBase("dx"), g.loadBase("addend"), g.loadBase("dweight")
		g.emitVectorLoop(n, func(c cursor) {
			u := normalized(c)
			c.store(dweight, g.fma(c.load(dy), u, c.load(dweight)))
			c.store(dx, g.fma(g.sub(dnormalized(c), g.fma(u, projection, shift)), scale, c.load(addend)))
		})
	})
}

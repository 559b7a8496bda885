package main

func (g *generator) emitAddKernel() {
	g.emitFunction("add", "(dst, a, b []float32)", func() {
		dst, a, b := g.loadBase("dst"), g.loadBase("a"), g.loadBase("b")
		g.emitVectorLoop(g.loadLen("dst"), func(c cursor) { c.store(dst, g.add(c.load(a), c.load(b))) })
	})
}

func (g *generator) emitScaleAndShiftKernel() {
	g.emitFunction("scaleAndShift", "(dst, x []float32, factor, offset float32)", func() {
		dst, x, factor, offset := g.loadBase("dst"), g.loadBase("x"), g.loadScalar("factor"), g.loadScalar("offset")
		g.emitVectorLoop(g.loadLen("dst"), func(c cursor) { c.store(dst, g.fma(c.load(x), factor, offset)) })
	})
}

func (g *generator) emitMultiplyAddKernel() {
	g.emitFunction("multiplyAdd", "(dst, a, b, c []float32)", func() {
		dst, a, b, addend := g.loadBase("dst"), g.loadBase("a"), g.loadBase("b"), g.loadBase("c")
		g.emitVectorLoop(g.loadLen("dst"), func(c cursor) { c.store(dst, g.fma(c.load(a), c.load(b), c.load(addend))) })
	})
}

func (g *generator) emitSumSquaresKernel() {
	g.emitFunction("sumSquares", "(x []float32) float32", func() {
		x := g.loadBase("x")
		g.storeResult(0, g.emitSum(g.loadLen("x"), func(c cursor) vec {
			v := c.load(x)
			return g.mul(v, v)
		}))
	})
}

func (g *generator) emitAdamWKernel() {
	g.emitFunction("updateAdamW", "(weights, grads, mean, variance []float32, gradScale, alpha1, alpha2, stepSize, correction, epsilon, decayFactor float32)", func() {
		weights, grads, mean, variance := g.loadBase("weights"), g.loadBase("grads"), g.loadBase("mean"), g.loadBase("variance")
		g.emitVectorLoop(g.loadLen("weights"), func(c cursor) {
			updateMoment := func(moment gpRegister, target vec, factor string) vec {
				v := c.load(moment)
				v = g.fma(g.sub(target, v), g.loadScalar(factor), v)
				c.store(moment, v)
				return v
			}
			grad := g.mul(c.load(grads), g.loadScalar("gradScale"))
			m, v := updateMoment(mean, grad, "alpha1"), updateMoment(variance, g.mul(grad, grad), "alpha2")
			update := g.div(m, g.fma(g.sqrt(v), g.loadScalar("correction"), g.loadScalar("epsilon")))
			c.store(weights, g.sub(g.mul(c.load(weights), g.loadScalar("decayFactor")), g.mul(update, g.loadScalar("stepSize"))))
			c.store(grads, g.loadZero())
		})
	})
}

func (g *generator) emitRoPEKernel() {
	g.emitFunction("applyRoPE", "(y, x, cos, sin []float32, sign float32)", func() {
		y, x, cos, sin, half := g.loadBase("y"), g.loadBase("x"), g.loadBase("cos"), g.loadBase("sin"), g.loadLen("cos")
		y2, x2, remaining, sign, top := g.GP64(), g.GP64(), g.loadLen("x"), g.loadScalar("sign"), g.newLabel()
		g.emitLabel(top)
		g.LEAQ(mem{Base: y, Index: half, Scale: 4}, y2)
		g.LEAQ(mem{Base: x, Index: half, Scale: 4}, x2)
		g.emitVectorLoop(half, func(c cursor) {
			a, b, cos, sin := c.load(x), c.load(x2), c.load(cos), g.mul(c.load(sin), sign)
			c.store(y, g.sub(g.mul(a, cos), g.mul(b, sin)))
			c.store(y2, g.fma(b, cos, g.mul(a, sin)))
		})
		g.LEAQ(mem{Base: y, Index: half, Scale: 8}, y)
		g.LEAQ(mem{Base: x, Index: half, Scale: 8}, x)
		g.SUBQ(half, remaining)
		g.SUBQ(half, remaining)
		g.JG(top)
	})
}

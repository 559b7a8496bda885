package main

import "math"

// A gateFunc emits Φ(x) for an activation x·Φ(x), and returns a function that emits Φ′(x).
type gateFunc func(x vec) (phi vec, derivative func() vec)

// sigmoid is σ(c1·x + c3·x³), for the kernel's arguments c1 and c3.
func (g *generator) sigmoid(x vec) (vec, func() vec) {
	cubic := g.mul(g.mul(x, x), g.loadScalar("c3"))
	z := g.mul(x, g.add(cubic, g.loadScalar("c1")))
	phi := g.div(g.loadLiteral(1), g.add(g.exp(g.sub(g.loadZero(), z)), g.loadLiteral(1)))
	return phi, func() vec {
		return g.mul(g.mul(phi, g.sub(g.loadLiteral(1), phi)), g.fma(cubic, g.loadLiteral(3), g.loadScalar("c1")))
	}
}

// normalCDF is the standard normal CDF, within 1e-7, by formula 26.2.17 of Abramowitz and Stegun.
func (g *generator) normalCDF(x vec) (vec, func() vec) {
	sign := g.emitBinary(g.VANDPS, x, g.loadLiteral(math.Copysign(0, -1)))
	t := g.div(g.loadLiteral(1), g.fma(g.emitBinary(g.VXORPS, x, sign), g.loadLiteral(0.2316419), g.loadLiteral(1)))
	density := g.mul(g.exp(g.mul(g.mul(x, x), g.loadLiteral(-0.5))), g.loadLiteral(1/math.Sqrt(2*math.Pi)))
	tail := g.mul(density, g.evaluatePolynomial(t, 0, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429))
	phi := g.add(g.loadLiteral(0.5), g.emitBinary(g.VXORPS, g.sub(g.loadLiteral(0.5), tail), sign))
	return phi, func() vec { return density }
}

func (g *generator) emitActivationKernels() {
	g.emitActivation("activateSigmoid", g.sigmoid)
	g.emitActivation("activateNormalCDF", g.normalCDF)
}

func (g *generator) emitActivation(name string, f gateFunc) {
	g.emitFunction(name, "(y, x, gated []float32, c1, c3 float32)", func() {
		y, x, gated := g.loadBase("y"), g.loadBase("x"), g.loadBase("gated")
		g.emitInterleavedLoop(g.loadLen("y"), 2, func(c cursor) {
			x := c.load(x)
			phi, _ := f(x)
			c.store(y, g.mul(g.mul(x, phi), c.load(gated)))
		})
	})
	g.emitFunction(name+"Grad", "(dx, dgated, dy, x, gated []float32, c1, c3 float32)", func() {
		dx, dgated, dy, x, gated := g.loadBase("dx"), g.loadBase("dgated"), g.loadBase("dy"), g.loadBase("x"), g.loadBase("gated")
		g.emitInterleavedLoop(g.loadLen("dy"), 2, func(c cursor) {
			x := c.load(x)
			phi, derivative := f(x)
			dy := c.load(dy)
			c.store(dgated, g.mul(dy, g.mul(x, phi)))
			c.store(dx, g.mul(g.mul(dy, c.load(gated)), g.fma(x, derivative(), phi)))
		})
	})
}

package nn

import "sketchlab/engine"

// Linear returns residual + x × weightᵀ + bias. The weight is [out, in]; bias and residual may be
// absent.
func Linear(x Value, weight, bias *Param, residual Value) Value {
	g := x.Graph()
	out := weight.Value.Rows
	g.require(x.Cols() == weight.Value.Cols, "%s expects %d input columns, got %d", weight.Name, weight.Value.Cols, x.Cols())
	g.requireAddends(weight, bias, residual, out)
	return g.applyOp(linearOp{}, out, x, g.Param(weight), g.Param(bias), residual)
}

// requireAddends checks that bias and residual, if present, match the cols outputs of weight.
func (g *Graph) requireAddends(weight, bias *Param, residual Value, cols int) {
	g.require(bias == nil || bias.Value.Len() == cols, "the bias of %s must have %d elements", weight.Name, cols)
	g.require(!residual.Exists() || residual.Cols() == cols, "the residual of %s must have %d columns", weight.Name, cols)
}

type linearOp struct{ rowwiseOp }

func (linearOp) traits() opTraits { return opTraits{savedInputs: 2, inPlace: true, accumulates: true} }

func (linearOp) forward(c *opContext) {
	c.backend.MatMul(engine.MatMul{C: c.out, A: c.in[0], B: c.in[1], TransB: true, Bias: c.in[2], Addend: c.in[3], DecodeMode: c.decodeMode})
}

func (linearOp) backward(c *opContext) {
	c.backwardMatMul(c.grads[0], c.grads[1], c.out, c.in[0], c.in[1])
	if dbias := c.grads[2]; dbias.Exists() {
		c.backend.AddRowSum(dbias.Tensor, c.out)
	}
	c.passGradient(c.grads[3], c.out)
}

// backwardMatMul computes the gradients of y = x × wᵀ.
func (c *opContext) backwardMatMul(dx, dw gradient, dy, x, w engine.Tensor) {
	if dx.Exists() {
		c.backend.MatMul(engine.MatMul{C: dx.Tensor, Addend: dx.addend(), A: dy, B: w})
	}
	if dw.Exists() {
		c.backend.MatMul(engine.MatMul{C: dw.Tensor, Addend: dw.addend(), A: dy, TransA: true, B: x})
	}
}

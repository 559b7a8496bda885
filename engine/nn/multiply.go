package nn

import "sketchlab/engine"

// Multiply returns x × weight. Unlike that of [Linear], the weight is [in, out].
func Multiply(x Value, weight *Param) Value {
	g := x.Graph()
	g.require(x.Cols() == weight.Value.Rows, "%s expects %d input columns, got %d", weight.Name, weight.Value.Rows, x.Cols())
	return g.applyOp(multiplyOp{}, weight.Value.Cols, x, g.Param(weight))
}

type multiplyOp struct{ rowwiseOp }

func (multiplyOp) traits() opTraits { return opTraits{savedInputs: 2, accumulates: true} }
func (multiplyOp) forward(c *opContext) {
	c.backend.MatMul(engine.MatMul{C: c.out, A: c.in[0], B: c.in[1]})
}

func (multiplyOp) backward(c *opContext) {
	if dx := c.grads[0]; dx.Exists() {
		c.backend.MatMul(engine.MatMul{C: dx.Tensor, Addend: dx.addend(), A: c.out, B: c.in[1], TransB: true})
	}
	if dw := c.grads[1]; dw.Exists() {
		c.backend.MatMul(engine.MatMul{C: dw.Tensor, Addend: dw.addend(), A: c.in[0], TransA: true, B: c.out})
	}
}

package nn

import "sketchlab/engine"

// Normalize returns norm(x) · weight + bias for each row of x. bias may be nil.
func Normalize(kind engine.Norm, x Value, weight, bias *Param) Value {
	g := x.Graph()
	g.require(x.Cols() == weight.Value.Len(), "%s expects %d input columns, got %d", weight.Name, weight.Value.Len(), x.Cols())
	g.requireAddends(weight, bias, Value{}, x.Cols())
	return g.applyOp(normOp{norm: kind}, x.Cols(), x, g.Param(weight), g.Param(bias))
}

type normOp struct {
	rowwiseOp
	norm engine.Norm
}

func (normOp) traits() opTraits       { return opTraits{savedInputs: 2, accumulates: true} }
func (o normOp) forward(c *opContext) { c.backend.Normalize(o.norm, c.out, c.in[0], c.in[1], c.in[2]) }

func (o normOp) backward(c *opContext) {
	dx, dweight, dbias := c.grads[0], c.grads[1], c.grads[2]
	c.backend.NormalizeGrad(o.norm, dx.Tensor, dweight.Tensor, c.out, c.in[0], c.in[1], dx.add)
	if dbias.Exists() {
		c.backend.AddRowSum(dbias.Tensor, c.out)
	}
}

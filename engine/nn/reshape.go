package nn

// Reshape returns x's elements, in order, as rows of cols columns.
func Reshape(x Value, cols int) Value {
	x.Graph().require(cols > 0, "cannot reshape to %d columns", cols)
	return x.Graph().applyOp(reshapeOp{cols}, cols, x)
}

type reshapeOp struct{ cols int }

func (reshapeOp) traits() opTraits               { return opTraits{inPlace: true, accumulates: true} }
func (o reshapeOp) countRows(inputs []*node) int { return inputs[0].rows * inputs[0].cols / o.cols }
func (reshapeOp) forward(c *opContext)           { c.backend.Copy(c.out, c.in[0]) }

func (reshapeOp) backward(c *opContext) {
	g := c.grads[0]
	c.passGradient(g, c.out.View(0, g.Rows, g.Cols))
}

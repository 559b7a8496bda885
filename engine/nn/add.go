package nn

// Add returns a + b.
func Add(a, b Value) Value {
	a.Graph().require(a.Cols() == b.Cols(), "cannot add values with %d and %d columns", a.Cols(), b.Cols())
	return a.Graph().applyOp(addOp{}, a.Cols(), a, b)
}

type addOp struct{ rowwiseOp }

func (addOp) traits() opTraits     { return opTraits{inPlace: true, accumulates: true} }
func (addOp) forward(c *opContext) { c.backend.Add(c.out, c.in[0], c.in[1]) }

func (addOp) backward(c *opContext) {
	c.passGradient(c.grads[0], c.out)
	c.passGradient(c.grads[1], c.out)
}

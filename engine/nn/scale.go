package nn

// Scale returns factor · x.
func Scale(x Value, factor float32) Value {
	return x.Graph().applyOp(scaleOp{factor: factor}, x.Cols(), x)
}

type scaleOp struct {
	rowwiseOp
	factor float32
}

func (scaleOp) traits() opTraits        { return opTraits{inPlace: true} }
func (o scaleOp) forward(c *opContext)  { c.backend.Scale(c.out, c.in[0], o.factor) }
func (o scaleOp) backward(c *opContext) { c.backend.Scale(c.grads[0].Tensor, c.out, o.factor) }

package nn

import "sketchlab/engine"

// Activate returns f(x) · gated, or f(x) if gated is absent.
func Activate(f engine.Activation, x, gated Value) Value {
	x.Graph().require(!gated.Exists() || gated.Cols() == x.Cols(), "gated must have the same %d columns as x", x.Cols())
	return x.Graph().applyOp(activationOp{f}, x.Cols(), gated, x)
}

type activationOp struct{ f engine.Activation }

func (activationOp) traits() opTraits             { return opTraits{savedInputs: 2, inPlace: true} }
func (activationOp) countRows(inputs []*node) int { return inputs[1].rows }
func (o activationOp) forward(c *opContext)       { c.backend.Activate(o.f, c.out, c.in[1], c.in[0]) }

func (o activationOp) backward(c *opContext) {
	c.backend.ActivateGrad(o.f, c.grads[1].Tensor, c.grads[0].Tensor, c.out, c.in[1], c.in[0])
}

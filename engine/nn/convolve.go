package nn

import "sketchlab/engine"

// Convolve returns residual + x ⋆ weight + bias for a 3 × 3 filter, padded to keep the images'
// size. The weight is [out, in, 3, 3]; bias and residual may be absent. For a stride of 2, follow
// it by [Subsample].
func Convolve(size engine.ImageSize, x Value, weight, bias *Param, residual Value) Value {
	g := x.Graph()
	out := weight.Value.Rows
	g.require(9*x.Cols() == weight.Value.Cols, "%s expects %d input channels, got %d", weight.Name, weight.Value.Cols/9, x.Cols())
	g.requireAddends(weight, bias, residual, out)
	return g.applyOp(convolveOp{size: size}, out, x, g.Param(weight), g.Param(bias), residual)
}

type convolveOp struct {
	rowwiseOp
	size engine.ImageSize
}

func (convolveOp) traits() opTraits {
	return opTraits{savedInputs: 2, inPlace: true, accumulates: true}
}

func (o convolveOp) forward(c *opContext) {
	c.backend.Convolve(engine.Convolution{Size: o.size, Y: c.out, X: c.in[0], Weight: c.in[1], Bias: c.in[2], Addend: c.in[3]})
}

func (o convolveOp) backward(c *opContext) {
	if dx := c.grads[0]; dx.Exists() {
		c.backend.Convolve(engine.Convolution{Size: o.size, Y: dx.Tensor, Addend: dx.addend(), X: c.out, Weight: c.in[1], Transposed: true})
	}
	if dweight := c.grads[1]; dweight.Exists() {
		c.backend.ConvolveGrad(o.size, dweight.Tensor, c.out, c.in[0])
	}
	if dbias := c.grads[2]; dbias.Exists() {
		c.backend.AddRowSum(dbias.Tensor, c.out)
	}
	c.passGradient(c.grads[3], c.out)
}

package nn

import "sketchlab/engine"

// NormalizeGroups returns groupnorm(x) · weight + bias. weight and bias have one element per
// channel.
func NormalizeGroups(kind engine.GroupNorm, x Value, weight, bias *Param) Value {
	g := x.Graph()
	g.require(x.Cols() == weight.Value.Len() && x.Cols() == bias.Value.Len(), "%s expects %d input channels, got %d", weight.Name, weight.Value.Len(), x.Cols())
	g.require(kind.Groups > 0 && x.Cols()%kind.Groups == 0, "%d channels are not divisible into %d groups", x.Cols(), kind.Groups)
	return g.applyOp(groupNormOp{norm: kind}, x.Cols(), x, g.Param(weight), g.Param(bias))
}

type groupNormOp struct {
	rowwiseOp
	norm engine.GroupNorm
}

func (groupNormOp) traits() opTraits { return opTraits{savedInputs: 2, accumulates: true} }
func (o groupNormOp) forward(c *opContext) {
	c.backend.NormalizeGroups(o.norm, c.out, c.in[0], c.in[1], c.in[2])
}

func (o groupNormOp) backward(c *opContext) {
	dx, dweight, dbias := c.grads[0], c.grads[1], c.grads[2]
	c.backend.NormalizeGroupsGrad(o.norm, dx.Tensor, dweight.Tensor, dbias.Tensor, c.out, c.in[0], c.in[1], dx.add)
}

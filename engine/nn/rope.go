package nn

// ApplyRoPE applies rotary position embeddings to every head of x. Each row of cosSin has one
// head's size: the cosines of its angles, then their sines.
func ApplyRoPE(x, cosSin Value) Value { return ApplyPartialRoPE(x, cosSin, cosSin.Cols()) }

// ApplyPartialRoPE is like [ApplyRoPE] for a headSize that may exceed the columns of cosSin. The
// remaining elements of each head are unchanged.
func ApplyPartialRoPE(x, cosSin Value, headSize int) Value {
	g := x.Graph()
	rotarySize := cosSin.Cols()
	g.require(rotarySize > 0 && rotarySize%2 == 0 && rotarySize <= headSize && x.Cols()%headSize == 0,
		"invalid RoPE shapes: cosSin has %d columns, x has %d, head size is %d", rotarySize, x.Cols(), headSize)
	g.require(!cosSin.node.requiresGrad, "the RoPE cos/sin table must not be trainable")
	return g.applyOp(ropeOp{headSize: headSize}, x.Cols(), cosSin, x)
}

type ropeOp struct {
	rowwiseOp
	headSize int
}

func (ropeOp) traits() opTraits { return opTraits{savedInputs: 1, inPlace: true} }
func (o ropeOp) forward(c *opContext) {
	c.backend.ApplyRoPE(c.out, c.in[1], c.in[0], o.headSize, false)
}
func (o ropeOp) backward(c *opContext) {
	c.backend.ApplyRoPE(c.grads[1].Tensor, c.out, c.in[0], o.headSize, true)
}

package nn

import "sketchlab/engine"

// An op is a graph operation with its forward and backward passes.
type op interface {
	traits() opTraits
	// countRows returns the result's row count, given the inputs' row counts.
	countRows(inputs []*node) int
	forward(c *opContext)
	backward(c *opContext)
}

// opTraits describe an op's memory use to the scheduler.
type opTraits struct {
	// savedInputs is the number of leading inputs whose values backward reads.
	savedInputs int
	// inPlace says that the result may overwrite the last input, and that this input's gradient may
	// overwrite the result's.
	inPlace bool
	// accumulates says that backward can add to a gradient as well as overwrite it.
	accumulates bool
}

// A scratchUser is an op that needs scratch memory.
type scratchUser interface {
	// scratchSize returns the size of that memory in elements.
	scratchSize(inputs []*node) int
}

// An opContext holds the arguments of one forward or backward step.
type opContext struct {
	backend    engine.Backend
	decodeMode bool
	in         []engine.Tensor
	out        engine.Tensor // the result; in backward, the result's gradient
	grads      []gradient    // one for each input
	scratch    engine.Tensor
	err        error
}

// A gradient is the destination of one input's gradient. Its tensor is absent if the input requires
// none.
type gradient struct {
	engine.Tensor
	add bool
}

// addend returns the [engine.MatMul.Addend] for a GEMM that writes g.
func (g gradient) addend() engine.Tensor {
	if g.add {
		return g.Tensor
	}
	return engine.Tensor{}
}

// passGradient copies or adds dy to g: the backward pass of an identity.
func (c *opContext) passGradient(g gradient, dy engine.Tensor) {
	switch {
	case !g.Exists():
	case g.add:
		c.backend.Add(g.Tensor, g.Tensor, dy)
	default:
		c.backend.Copy(g.Tensor, dy)
	}
}

// prepareAccumulator returns g's tensor for a kernel that can only accumulate. It is cleared unless
// g.add is set.
func (c *opContext) prepareAccumulator(g gradient) engine.Tensor {
	if g.Exists() && !g.add {
		c.backend.Clear(g.Tensor)
	}
	return g.Tensor
}

// rowwiseOp is embedded in ops that output one row for each row of their first input.
type rowwiseOp struct{}

func (rowwiseOp) countRows(inputs []*node) int { return inputs[0].rows }

package nn

import "sketchlab/engine"

// A Function is a differentiable function that is computed outside the graph, by a plugin for
// instance. It outputs one row for each row of its first input.
type Function interface {
	Forward(inputs []engine.Matrix) (engine.Matrix, error)
	// Backward follows a Forward, and returns the gradient for each input and then for each parameter.
	Backward(dy engine.Matrix) ([]engine.Matrix, error)
}

// Call returns f(inputs), which has cols columns. f holds its own copy of params. It is not called
// when the first input has no rows.
func Call(f Function, cols int, params []*Param, inputs ...Value) Value {
	g := inputs[0].Graph()
	op := &functionOp{f: f, inputs: make([]engine.Matrix, len(inputs))}
	for _, p := range params {
		inputs = append(inputs, g.Param(p))
	}
	return Checkpoint(g.applyOp(op, cols, inputs...))
}

type functionOp struct {
	rowwiseOp
	f      Function
	inputs []engine.Matrix
	dy     engine.Matrix
}

func (*functionOp) traits() opTraits { return opTraits{} }

func (o *functionOp) forward(c *opContext) {
	if c.out.Rows == 0 {
		return
	}
	for i := range o.inputs {
		readTensor(c.backend, &o.inputs[i], c.in[i])
	}
	var y engine.Matrix
	if y, c.err = o.f.Forward(o.inputs); c.err == nil {
		c.backend.Write(c.out, y.Data)
	}
}

func (o *functionOp) backward(c *opContext) {
	var grads []engine.Matrix
	if c.out.Rows > 0 {
		readTensor(c.backend, &o.dy, c.out)
		grads, c.err = o.f.Backward(o.dy)
	}
	c.setGradients(grads, 1)
}

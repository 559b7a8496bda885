package nn

import "sketchlab/engine"

// An External is a loss that is computed outside the graph, by a plugin for instance.
type External struct {
	LossTerm
	// Compute returns the loss and its gradient for each input. It is not called when the first input
	// has no rows.
	Compute func(inputs []engine.Matrix) (sum float64, grads []engine.Matrix, err error)
}

// ExternalLoss adds e, on the given inputs, to the graph's losses.
func ExternalLoss(e *External, inputs ...Value) {
	g := inputs[0].Graph()
	g.losses = append(g.losses, g.applyOp(externalOp{loss: e, inputs: make([]engine.Matrix, len(inputs))}, 0, inputs...).node)
}

type externalOp struct {
	rowwiseOp
	loss   *External
	inputs []engine.Matrix
}

func (o externalOp) traits() opTraits     { return opTraits{savedInputs: len(o.inputs)} }
func (o externalOp) forward(c *opContext) { o.computeLoss(c) }

func (o externalOp) backward(c *opContext) { c.setGradients(o.computeLoss(c), o.loss.Weight) }

// setGradients sets the inputs' gradients to weight times grads, or to zero if there are none.
func (c *opContext) setGradients(grads []engine.Matrix, weight float32) {
	for i, dst := range c.grads {
		switch {
		case !dst.Exists() || c.err != nil:
		case grads == nil:
			c.backend.Clear(dst.Tensor)
		default:
			c.backend.Write(dst.Tensor, grads[i].Data)
			c.backend.Scale(dst.Tensor, dst.Tensor, weight)
		}
	}
}

func (o externalOp) computeLoss(c *opContext) (grads []engine.Matrix) {
	o.loss.Sum = 0
	if c.in[0].Rows == 0 {
		return nil
	}
	for i, in := range c.in {
		readTensor(c.backend, &o.inputs[i], in)
	}
	o.loss.Sum, grads, c.err = o.loss.Compute(o.inputs)
	return grads
}

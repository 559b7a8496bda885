package nn

import "sketchlab/engine"

// placeholderBuffer has no memory. A plan can be laid out on it, but not run.
type placeholderBuffer struct{ engine.Buffer }

// AttachPlaceholderGradients makes params trainable without allocating their gradients,
// for a plan that is only asked for [Plan.WorkspaceBytes]. It returns all the gradients,
// concatenated as in an [Arena], and a function that restores the previous ones.
func AttachPlaceholderGradients(params []*Param) (gradients engine.Tensor, detach func()) {
	gradients = engine.Tensor{Buffer: placeholderBuffer{}, Rows: 1}
	previous := map[*Param]engine.Tensor{}
	for _, p := range params {
		if _, duplicate := previous[p]; duplicate {
			continue
		}
		previous[p] = p.Grad
		p.Grad = engine.Tensor{Buffer: gradients.Buffer, Offset: gradients.Cols, Rows: p.Value.Rows, Cols: p.Value.Cols}
		gradients.Cols += p.Value.Len()
	}
	return gradients, func() {
		for p, gradient := range previous {
			p.Grad = gradient
		}
	}
}

//go:build gpu

package cuda

import "sketchlab/engine"

// Activate implements [engine.Backend].
func (b *Backend) Activate(f engine.Activation, y, x, gated engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, y, gated)
	b.launchKernel("activate", newQuadGrid(1, x.Len()), int(f), b.prepareOutput(y), b.newOutputCopy(y), x, gated, x.Len())
}

// ActivateGrad implements [engine.Backend].
func (b *Backend) ActivateGrad(f engine.Activation, dx, dgated, dy, x, gated engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, dx, dgated, dy, gated)
	b.launchKernel("activate_grad", newQuadGrid(1, x.Len()), int(f), b.prepareOutput(dx), b.newOutputCopy(dx), b.prepareOutput(dgated), b.newOutputCopy(dgated), dy, x, gated, x.Len())
}

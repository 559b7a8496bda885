//go:build gpu

package cuda

import "sketchlab/engine"

// Normalize implements [engine.Backend].
func (b *Backend) Normalize(n engine.Norm, y, x, weight, bias engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, y)
	checkShape(1, x.Cols, weight, bias)
	b.launchKernel("normalize", newRowGrid(x), b.prepareOutput(y), b.newOutputCopy(y), x, weight, bias, x.Cols, n.Centered, n.Epsilon, n.Offset)
}

// NormalizeGrad implements [engine.Backend].
func (b *Backend) NormalizeGrad(n engine.Norm, dx, dweight, dy, x, weight engine.Tensor, add bool) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, dx, dy)
	checkShape(1, x.Cols, weight, dweight)
	moments := b.newTemporary(x.Rows, 2)
	b.launchKernel("normalize_grad", newRowGrid(x), b.prepareOutput(dx), b.prepareOutput(moments), dy, x, weight, x.Cols, n.Centered, n.Epsilon, n.Offset, add)
	if dweight.Exists() {
		b.reduceColumns("sum_weight_grads", dweight, x.Rows, true, dy, x, moments)
	}
}

//go:build gpu

package cuda

import (
	"fmt"

	"sketchlab/engine"
)

// CrossEntropy implements [engine.Backend].
func (b *Backend) CrossEntropy(logits engine.Tensor, labels []int32, scale float32) float64 {
	defer b.beginCall().endCall()
	labels = labels[:logits.Rows]
	for _, label := range labels {
		if label < 0 || int(label) >= logits.Cols {
			panic(fmt.Sprintf("cuda: label %d is outside [0, %d)", label, logits.Cols))
		}
	}
	losses := b.newTemporary(1, logits.Rows)
	b.launchKernel("cross_entropy", newRowGrid(logits), b.prepareOutput(logits), b.newOutputCopy(logits), b.prepareOutput(losses), b.uploadScratch(asBytes(labels)), logits.Cols, scale)
	return b.sumOnHost(losses)
}

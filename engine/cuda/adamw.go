//go:build gpu

package cuda

import (
	"math"

	"sketchlab/engine"
)

// AdamW implements [engine.Backend].
func (b *Backend) AdamW(a engine.AdamW, weights, grads, mean, variance engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(weights.Rows, weights.Cols, grads, mean, variance)
	biasCorrection := func(beta float64) float64 { return 1 / (1 - math.Pow(beta, float64(a.Step))) }
	b.launchKernel("adamw", newQuadGrid(1, weights.Len()), b.prepareOutput(weights), b.prepareOutput(grads), b.prepareOutput(mean), b.prepareOutput(variance), weights.Len(),
		float32(a.GradScale), float32(1-a.Beta1), float32(1-a.Beta2), float32(a.LearningRate*biasCorrection(a.Beta1)),
		float32(math.Sqrt(biasCorrection(a.Beta2))), float32(a.Epsilon), float32(1-a.LearningRate*a.WeightDecay))
}

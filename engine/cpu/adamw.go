package cpu

import (
	"math"

	"sketchlab/engine"
)

// AdamW implements [engine.Backend].
func (b *Backend) AdamW(a engine.AdamW, weights, grads, mean, variance engine.Tensor) {
	checkShapes(weights, grads, mean, variance)
	stepSize := a.LearningRate / (1 - math.Pow(a.Beta1, float64(a.Step)))
	correction := 1 / math.Sqrt(1-math.Pow(a.Beta2, float64(a.Step)))
	b.pool.runRanges(weights.Len(), 2, func(w *worker, i, j int) {
		w.kernels.updateAdamW(viewFloats(weights)[i:j], viewFloats(grads)[i:j], viewFloats(mean)[i:j], viewFloats(variance)[i:j], float32(a.GradScale),
			float32(1-a.Beta1), float32(1-a.Beta2), float32(stepSize), float32(correction), float32(a.Epsilon), float32(1-a.LearningRate*a.WeightDecay))
	})
}

// updateAdamW expects alpha1 = 1 − β₁, alpha2 = 1 − β₂, the bias-corrected stepSize, the second
// moment's bias correction, and decayFactor = 1 − learning rate · weight decay.
func updateAdamW(weights, grads, mean, variance []float32, gradScale, alpha1, alpha2, stepSize, correction, epsilon, decayFactor float32) {
	for i := range weights {
		grad := grads[i] * gradScale
		mean[i] += (grad - mean[i]) * alpha1
		variance[i] += (grad*grad - variance[i]) * alpha2
		weights[i] = weights[i]*decayFactor - stepSize*mean[i]/(float32(math.Sqrt(float64(variance[i])))*correction+epsilon)
		grads[i] = 0
	}
}

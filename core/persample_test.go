package core

import (
	"math"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

// runFirstStep returns the metrics of one unclipped step and Adam's first moment, which is
// proportional to the gradient.
func runFirstStep(t *testing.T, meanPerSample bool, batches ...[]plugins.Sequence) (StepMetrics, []float32) {
	t.Helper()
	m, params := newModel(t)
	trainer, err := NewTrainer(m, lossFunc(nil), 0.5, optim.Config{
		Groups: []optim.ParamGroup{{Params: params, LearningRate: 1e-2}}, Steps: 1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1,
	})
	requireNoError(t, err)
	defer trainer.Close()
	trainer.MeanPerSample = meanPerSample
	metrics := trainSteps(t, trainer, 1, batches...)
	firstMoments := slices.DeleteFunc(getMoments(trainer), func(p *nn.Param) bool { return !strings.Contains(p.Name, "mean") })
	return metrics, readParams(m, firstMoments)
}

func TestMeanPerSampleAveragesPerSampleLosses(t *testing.T) {
	samples := newRandomSamples(5, allFeeds...) // of unequal lengths; the fourth has no latents
	var expected StepMetrics
	var expectedGradient []float32
	for _, sample := range samples {
		single, gradient := runFirstStep(t, false, []plugins.Sequence{sample})
		expected.TextLoss += single.TextLoss / 5
		expected.LatentLoss += single.LatentLoss / 5
		if expectedGradient == nil {
			expectedGradient = make([]float32, len(gradient))
		}
		for i, value := range gradient {
			expectedGradient[i] += value / 5
		}
	}
	for _, size := range []int{1, 2, 5} {
		metrics, gradient := runFirstStep(t, true, slices.Collect(slices.Chunk(samples, size))...)
		if math.Abs(metrics.TextLoss-expected.TextLoss) > 1e-6 || math.Abs(metrics.LatentLoss-expected.LatentLoss) > 1e-6 {
			t.Errorf("micro-batches of %d: the losses are %g and %g, expected %g and %g", size, metrics.TextLoss, metrics.LatentLoss, expected.TextLoss, expected.LatentLoss)
		}
		if d := computeRelativeError(gradient, expectedGradient); !(d < 1e-5) {
			t.Errorf("micro-batches of %d: the gradient differs from the mean of the samples' by %g", size, d)
		}
	}
	if _, perToken := runFirstStep(t, false, samples); !(computeRelativeError(perToken, expectedGradient) > 1e-2) {
		t.Error("the samples do not tell the two means apart")
	}
}

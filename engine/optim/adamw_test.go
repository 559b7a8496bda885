package optim

import (
	"math"
	"testing"
)

func TestCosineScheduleWithWarmup(t *testing.T) {
	o := Config{Steps: 22, Warmup: 0.05, Schedule: "cosine"}
	for stepCount, expected := range map[int]float64{0: 0, 1: 0.5, 2: 1, 12: 0.5, 22: 0} {
		if got := o.computeScheduleFactor(stepCount); math.Abs(got-expected) > 1e-12 {
			t.Errorf("after %d steps the factor is %g, expected %g", stepCount, got, expected)
		}
	}
}

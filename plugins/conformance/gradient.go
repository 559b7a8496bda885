package conformance

import (
	"fmt"
	"math"
	"slices"
)

// An objective returns a function's value, and a bound on its rounding error.
type objective func() (value, rounding float64, err error)

// roundingTolerance is the relative error that a long float32 computation stays within.
const roundingTolerance = 4e-6

// checkGradient compares gradient with finite differences of f, which reads x. The direction
// is partly along the gradient, which detects a wrong scale, and partly random, which detects
// missing components.
func checkGradient(description string, x, gradient []float32, f objective) error {
	const step, tolerance = 1e-2, 1e-2
	direction := normalizeVector(newRandomMatrix(uint64(len(x)), 1, len(x)).Data)
	for i, g := range normalizeVector(gradient) {
		direction[i] += 2 * g
	}
	direction = normalizeVector(direction)

	original := slices.Clone(x)
	var values [3]float64
	var rounding float64
	for i, distance := range []float32{-step, step, 0} { // the last restores x
		for j := range x {
			x[j] = original[j] + distance*direction[j]
		}
		var err error
		if values[i], rounding, err = f(); err != nil {
			return err
		}
	}
	// The directional derivative lies between the one-sided differences, even where f is not
	// smooth.
	left, right := (values[2]-values[0])/step, (values[1]-values[2])/step
	analytic := dot(gradient, direction)
	margin := tolerance*math.Abs(analytic) + rounding/step
	if analytic < min(left, right)-margin || analytic > max(left, right)+margin {
		return fmt.Errorf("the gradient for %s gives a directional derivative of %.4g, but finite differences give %.4g; correct that gradient's formula, sign and scale",
			description, analytic, (left+right)/2)
	}
	return nil
}

func dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

// normalizeVector returns v scaled to length 1, or zeros.
func normalizeVector(v []float32) []float32 {
	scaled := make([]float32, len(v))
	if length := math.Sqrt(dot(v, v)); length > 0 {
		for i, x := range v {
			scaled[i] = float32(float64(x) / length)
		}
	}
	return scaled
}

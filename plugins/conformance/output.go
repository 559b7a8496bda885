package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"sketchlab/engine"
)

// An output is a plugin's result for one input.
type output struct {
	description string // "the features of image 2"
	exactFields string // the fields that must be exactly equal
	values      []float32
}

// compareOutputs returns an error for the first difference. tolerance is relative to an
// output's largest absolute value.
func compareOutputs(first, second []output, tolerance float64) error {
	for i, a := range first[:min(len(first), len(second))] {
		b := second[i]
		if a.description != b.description || a.exactFields != b.exactFields || len(a.values) != len(b.values) {
			return fmt.Errorf("%s changed from %.200s (%d values) to %.200s (%d values)", a.description, a.exactFields, len(a.values), b.exactFields, len(b.values))
		}
		largest := 0.0
		for _, x := range a.values {
			largest = max(largest, math.Abs(float64(x)))
		}
		for j, x := range a.values {
			if math.Abs(float64(x-b.values[j])) > tolerance*largest {
				return fmt.Errorf("value %d of %s changed from %g to %g", j, a.description, x, b.values[j])
			}
		}
	}
	if len(first) != len(second) {
		return fmt.Errorf("output count changed from %d to %d", len(first), len(second))
	}
	return nil
}

// mapInputs calls f on all the inputs at once, or on each alone.
func mapInputs[In, Out any](batched bool, inputs []In, f func([]In) ([]Out, error)) (results []Out, err error) {
	if batched {
		return f(inputs)
	}
	for one := range slices.Chunk(inputs, 1) {
		out, err := f(one)
		if err != nil {
			return nil, err
		}
		results = append(results, out...)
	}
	return results, nil
}

// newRandomMatrix returns standard normal values.
func newRandomMatrix(seed uint64, rows, cols int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range m.Data {
		m.Data[i] = float32(random.NormFloat64())
	}
	return m
}

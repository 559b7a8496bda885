// Package moments computes elementwise means and standard deviations of matrices.
package moments

import (
	"math"

	"sketchlab/engine"
)

// An Accumulator applies Welford's update to a stream of matrices, which may differ in
// their row counts. The zero Accumulator is empty.
type Accumulator struct {
	cols          int
	counts        []float64 // [rows]
	mean, squares []float64 // [rows, cols]
}

// Add includes x in the statistics.
func (a *Accumulator) Add(x engine.Matrix) {
	for row := range x.Rows {
		if row == len(a.counts) {
			a.cols = x.Cols
			a.counts = append(a.counts, 0)
			a.mean = append(a.mean, make([]float64, x.Cols)...)
			a.squares = append(a.squares, make([]float64, x.Cols)...)
		}
		a.counts[row]++
		for i := row * x.Cols; i < (row+1)*x.Cols; i++ {
			delta := float64(x.Data[i]) - a.mean[i]
			a.mean[i] += delta / a.counts[row]
			a.squares[i] += delta * (float64(x.Data[i]) - a.mean[i])
		}
	}
}

// Mean returns the mean of each element.
func (a *Accumulator) Mean() engine.Matrix {
	means := engine.NewMatrix(len(a.counts), a.cols)
	for i, mean := range a.mean {
		means.Data[i] = float32(mean)
	}
	return means
}

// StdDev returns the population standard deviation of each element.
func (a *Accumulator) StdDev() engine.Matrix {
	deviations := engine.NewMatrix(len(a.counts), a.cols)
	for i, squares := range a.squares {
		deviations.Data[i] = float32(math.Sqrt(squares / a.counts[i/a.cols]))
	}
	return deviations
}

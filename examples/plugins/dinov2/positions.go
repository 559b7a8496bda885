package main

import (
	"math"

	"sketchlab/engine"
)

// resizePositions interpolates position embeddings from one square grid to another, as
// PyTorch's bicubic interpolate does without antialiasing. The first row is the
// class token's, and is copied unchanged.
func resizePositions(table engine.Matrix, from, to int) engine.Matrix {
	resized := engine.NewMatrix(1+to*to, table.Cols)
	copy(resized.Row(0), table.Row(0))
	for i := range to * to {
		row := resized.Row(1 + i)
		for _, y := range computeTaps(i/to, from, to) {
			for _, x := range computeTaps(i%to, from, to) {
				for j, v := range table.Row(1 + y.index*from + x.index) {
					row[j] += y.weight * x.weight * v
				}
			}
		}
	}
	return resized
}

// A tap is the interpolation weight of one input position.
type tap struct {
	index  int
	weight float32
}

// computeTaps returns the four inputs nearest to output i along one axis. Indices are clamped
// to the edges.
func computeTaps(i, from, to int) (nearest [4]tap) {
	center := (float64(i)+0.5)*float64(from)/float64(to) - 0.5
	for j := range nearest {
		index := int(math.Floor(center)) - 1 + j
		nearest[j] = tap{min(max(index, 0), from-1), float32(evaluateCubic(math.Abs(center - float64(index))))}
	}
	return nearest
}

// evaluateCubic is Keys' kernel for distances up to 2.
func evaluateCubic(x float64) float64 {
	const a = -0.75
	if x <= 1 {
		return ((a+2)*x-(a+3))*x*x + 1
	}
	return a * (((x-5)*x+8)*x - 4)
}

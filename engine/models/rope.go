package models

import (
	"math"
	"slices"

	"sketchlab/engine"
)

// RoPE computes the cos/sin tables of rotary position embeddings. It is not safe
// for concurrent use.
type RoPE struct {
	frequencies []float32
	axes        []int
	table       engine.Matrix // row p holds the cosines and sines of position (p, p, p)
}

// NewRoPE is [NewMultiAxisRoPE] with the axes of [ExpandSections].
func NewRoPE(frequencies []float32, sections [3]int) *RoPE {
	return NewMultiAxisRoPE(frequencies, ExpandSections(sections))
}

// NewMultiAxisRoPE returns the embedding with one frequency for each pair of a head's
// elements. Frequency i uses component axes[i] of a position, or 0 if axes is shorter.
func NewMultiAxisRoPE(frequencies []float32, axes []int) *RoPE {
	return &RoPE{frequencies: frequencies, axes: axes[:min(len(axes), len(frequencies))], table: engine.Matrix{Cols: 2 * len(frequencies)}}
}

// ExpandSections returns the axes of M-RoPE with consecutive sections: sections[0]
// frequencies use time, the next sections[1] the row, and the next sections[2] the column.
func ExpandSections(sections [3]int) (axes []int) {
	for axis, count := range sections {
		axes = append(axes, slices.Repeat([]int{axis}, count)...)
	}
	return axes
}

// RoPEFrequencies returns base^(-i/pairs) for each pair i, rounded as in transformers.
func RoPEFrequencies(pairs int, base float64) []float32 {
	frequencies := make([]float32, pairs)
	for i := range frequencies {
		frequencies[i] = 1 / float32(math.Pow(base, float64(float32(i)/float32(pairs))))
	}
	return frequencies
}

// Append adds a row for each position to table, in the format of [nn.ApplyRoPE].
func (r *RoPE) Append(table *engine.Matrix, positions ...engine.Position) {
	pairs := len(r.frequencies)
	table.Cols = 2 * pairs
	for _, p := range positions {
		r.growTable(int(max(p[0], p[1], p[2])))
		table.Append(r.table.Row(int(p[0])))
		if p[1] == p[0] && p[2] == p[0] {
			continue
		}
		row := table.Row(table.Rows - 1)
		for i, axis := range r.axes {
			source := r.table.Row(int(p[axis]))
			row[i], row[pairs+i] = source[i], source[pairs+i]
		}
	}
}

func (r *RoPE) growTable(maxPosition int) {
	for r.table.Rows <= maxPosition {
		row := make([]float32, r.table.Cols)
		for i, frequency := range r.frequencies {
			sin, cos := math.Sincos(float64(float32(r.table.Rows) * frequency))
			row[i], row[len(r.frequencies)+i] = float32(cos), float32(sin)
		}
		r.table.Append(row)
	}
}

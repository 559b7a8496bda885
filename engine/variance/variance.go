// Package variance accumulates the pooled variance of groups of vectors, across ranks.
package variance

import (
	"gonum.org/v1/gonum/floats"

	"sketchlab/engine"
	"sketchlab/engine/ranks"
)

// Pooled is the variance of an element within its group, averaged over elements and groups.
type Pooled struct{ groups []groupSums }

type groupSums struct {
	Count, SumSquares float64
	Sums              []float64
}

// getGroup adds the group if index is len(p.groups).
func (p *Pooled) getGroup(index, size int) *groupSums {
	if index == len(p.groups) {
		p.groups = append(p.groups, groupSums{Sums: make([]float64, size)})
	}
	return &p.groups[index]
}

// AddRows adds row i of m to group i.
func (p *Pooled) AddRows(m engine.Matrix) {
	for i := range m.Rows {
		group := p.getGroup(i, m.Cols)
		group.Count++
		for j, v := range m.Row(i) {
			group.Sums[j] += float64(v)
			group.SumSquares += float64(v) * float64(v)
		}
	}
}

// ReduceAndReset returns the variance of all ranks' rows, and empties p.
func (p *Pooled) ReduceAndReset(g *ranks.Group) (float64, error) {
	groupsByRank, err := ranks.AllGather(g, p.groups)
	var total Pooled
	for _, groups := range groupsByRank {
		for i, partial := range groups {
			group := total.getGroup(i, len(partial.Sums))
			group.Count += partial.Count
			group.SumSquares += partial.SumSquares
			floats.Add(group.Sums, partial.Sums)
		}
	}
	var squaredDeviations, degreesOfFreedom float64
	for _, group := range total.groups {
		squaredDeviations += group.SumSquares
		for _, sum := range group.Sums {
			squaredDeviations -= sum * sum / group.Count
		}
		degreesOfFreedom += (group.Count - 1) * float64(len(group.Sums))
	}
	p.groups = p.groups[:0]
	return max(squaredDeviations, 0) / max(degreesOfFreedom, 1), err
}

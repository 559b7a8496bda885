package moments

import (
	"slices"
	"testing"

	"sketchlab/engine"
)

func TestAccumulatorAcceptsDifferentRowCounts(t *testing.T) {
	var a Accumulator
	a.Add(engine.Matrix{Rows: 1, Cols: 2, Data: []float32{1, 5}})
	a.Add(engine.Matrix{Rows: 2, Cols: 2, Data: []float32{5, 5, 7, 8}})
	if got, expected := a.Mean().Data, []float32{3, 5, 7, 8}; !slices.Equal(got, expected) {
		t.Errorf("got means %v, expected %v", got, expected)
	}
	if got, expected := a.StdDev().Data, []float32{2, 0, 0, 0}; !slices.Equal(got, expected) {
		t.Errorf("got standard deviations %v, expected %v", got, expected)
	}
}

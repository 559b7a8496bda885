package variance

import (
	"testing"

	"sketchlab/engine"
)

func TestPooledIsMeanVarianceWithinGroups(t *testing.T) {
	var p Pooled
	p.AddRows(engine.Matrix{Rows: 2, Cols: 1, Data: []float32{1, 100}})
	p.AddRows(engine.Matrix{Rows: 2, Cols: 1, Data: []float32{3, 100}})
	if got, err := p.ReduceAndReset(nil); got != 1 || err != nil { // the mean of 2 and 0
		t.Errorf("got %g, %v, expected 1", got, err)
	}
}

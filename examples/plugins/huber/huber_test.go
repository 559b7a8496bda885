package main

import (
	"slices"
	"testing"

	"sketchlab/engine"
	"sketchlab/plugins/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m, plugin) }

func TestConformance(t *testing.T) { conformance.Test(t, nil) }

func TestCompare(t *testing.T) {
	predictions := engine.Matrix{Rows: 2, Cols: 2, Data: []float32{1, 5, -3, 1}}
	targets := engine.Matrix{Rows: 2, Cols: 2, Data: []float32{0, 1, 0, 1}}
	c, err := huber{delta: 2}.Compare(predictions, targets)
	if err != nil {
		t.Fatal(err)
	}
	// The errors 1, 4, -3 and 0 cost 0.5, 6, 4 and 0.
	if c.Sum != 5.25 || !slices.Equal(c.Predictions.Data, []float32{0.5, 1, -1, 0}) || !slices.Equal(c.Targets.Data, []float32{-0.5, -1, 1, 0}) {
		t.Errorf("got %+v, expected sum 5.25 and gradients clipped to ±1", c)
	}
}

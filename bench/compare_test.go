package main

import (
	"errors"
	"math"
	"testing"
)

func TestCheckOutputsAppliesDeviceTolerance(t *testing.T) {
	sketchlab := result{Outputs: []float64{2, 0}, Responses: []string{"a", "b"}}
	for name, c := range map[string]struct {
		device   string
		baseline candidate
		passes   bool
	}{
		"close":            {"cpu", candidate{result: result{Outputs: []float64{2.0001, 0}, Responses: []string{"a", "b"}}}, true},
		"the first items":  {"cpu", candidate{result: result{Outputs: []float64{2, 0}, Responses: []string{"a"}}}, true},
		"another loss":     {"cpu", candidate{result: result{Outputs: []float64{2.001, 0}, Responses: []string{"a", "b"}}}, false},
		"not a number":     {"cpu", candidate{result: result{Outputs: []float64{math.NaN(), 0}, Responses: []string{"a", "b"}}}, false},
		"another response": {"cpu", candidate{result: result{Outputs: []float64{2, 0}, Responses: []string{"a", "c"}}}, false},
		"no responses":     {"cpu", candidate{result: result{Outputs: []float64{2, 0}}}, false},
		"failed baseline":  {"cpu", candidate{err: errors.New("exit status 1")}, false},
		"skipped baseline": {"cpu", candidate{err: errNotSelected}, true},
		"rounded on a GPU": {"cuda", candidate{result: result{Outputs: []float64{2.001, 0}, Responses: []string{"a", "c"}}}, true},
		"wrong on a GPU":   {"cuda", candidate{result: result{Outputs: []float64{2.1, 0}, Responses: []string{"a", "b"}}}, false},
	} {
		compared := comparison{workload: workload{Device: c.device}, candidates: [][]*candidate{{{result: sketchlab, seconds: 1}}, {&c.baseline}}}
		if err := compared.checkOutputs(); (err == nil) != c.passes {
			t.Errorf("%s: got %v, expected agreement=%t", name, err, c.passes)
		}
	}
}

func TestUnbatchedItemsHaveTheSameMeanLength(t *testing.T) {
	w := evaluation{study: study{Items: 200}, Shortest: 20, Longest: 400, Unbatched: 25}
	var mean, unbatchedMean float64
	lengths := map[int]bool{}
	for item := range w.Items {
		lengths[w.computeResponseLength(item)] = true
		mean += float64(w.computeResponseLength(item)) / 200
		if item < w.Unbatched {
			unbatchedMean += float64(w.computeResponseLength(item)) / 25
		}
	}
	if len(lengths) != 200 || !lengths[20] || !lengths[400] || math.Abs(unbatchedMean/mean-1) > 0.01 {
		t.Errorf("%d lengths have the mean %v, and the first have %v", len(lengths), mean, unbatchedMean)
	}
}

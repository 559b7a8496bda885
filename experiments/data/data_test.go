package data

import (
	"slices"
	"testing"

	"sketchlab/experiments/config"
	"sketchlab/experiments/events"
)

func openCorpus(t *testing.T, s config.Settings) Corpus {
	t.Helper()
	corpus, err := NewOpener(events.Discard{}).OpenCorpus(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return corpus
}

func TestSamplerPermutesEachEpoch(t *testing.T) {
	corpus := openCorpus(t, config.Settings{Data: config.Data{Source: "builtin:maze", Limit: 10}, Train: config.Train{BatchSize: 4, Epochs: 3}})
	sampler := NewSampler(corpus, 1)
	var rows []int
	for step := range corpus.StepCount() {
		if !slices.Equal(NewSampler(corpus, 1).GetRows(step), sampler.GetRows(step)) {
			t.Errorf("step %d depends on the steps before it", step)
		}
		rows = append(rows, sampler.GetRows(step)...)
	}
	epochs := slices.Collect(slices.Chunk(rows, 10))
	if len(rows) != 30 || slices.Equal(epochs[0], epochs[1]) {
		t.Fatalf("got rows %v, expected 3 different epochs of 10", rows)
	}
	for _, epoch := range epochs {
		if !slices.Equal(slices.Sorted(slices.Values(epoch)), ListIndices(0, 10)) {
			t.Errorf("the epoch %v is not a permutation", epoch)
		}
	}
}

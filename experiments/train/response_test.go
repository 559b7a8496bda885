package train

import (
	"slices"
	"testing"

	"sketchlab/experiments/config"
	"sketchlab/plugins"
)

func TestSplitMicroBatchesBySizeOrTokens(t *testing.T) {
	var sequences []plugins.Sequence
	for _, length := range []int{12, 4, 6, 1, 3} {
		sequences = append(sequences, plugins.Sequence{&plugins.Span{Steps: length}})
	}
	for options, expected := range map[config.ExecutionOptions][]int{
		{MicroBatchTokens: 10}: {1, 2, 2}, {MicroBatchTokens: 26}: {5}, {MicroBatchTokens: 1, MicroBatchSize: 3}: {3, 2},
	} {
		var got []int
		for _, batch := range splitMicroBatches(sequences, options) {
			got = append(got, len(batch))
		}
		if !slices.Equal(got, expected) {
			t.Errorf("%+v: got sizes %v, expected %v", options, got, expected)
		}
	}
}

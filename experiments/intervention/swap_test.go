package intervention

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

func TestSwapSelectsOnlyItemsWithDonor(t *testing.T) {
	latent := rundir.Prediction{Spans: []rundir.Span{{Steps: 1}}}
	for _, test := range []struct {
		baseline []rundir.Prediction
		expected map[int]int
	}{
		{[]rundir.Prediction{latent, {}, latent}, map[int]int{0: 2, 2: 0}},
		{[]rundir.Prediction{{}, latent}, map[int]int{}},
	} {
		if diff := cmp.Diff(test.expected, assignDonors(test.baseline)); diff != "" {
			t.Errorf("donors (-expected +got):\n%s", diff)
		}
		isAffected := swap.NewSelector(test.baseline)
		for index := range test.baseline {
			_, expected := test.expected[index]
			if got := isAffected(index, dataset.Item{}); got != expected {
				t.Errorf("item %d of %d: got selected=%t, expected %t", index, len(test.baseline), got, expected)
			}
		}
	}
}

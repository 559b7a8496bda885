package intervention

import (
	"context"
	"slices"

	"sketchlab/core"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// swap replaces an item's latents with those of another item, its donor.
var swap = &Intervention{
	Name: "swap",
	NewSelector: func(baseline []rundir.Prediction) Selector {
		donors := assignDonors(baseline)
		return func(index int, _ dataset.Item) bool {
			_, hasDonor := donors[index]
			return hasDonor
		}
	},
	NewModifier: func(in Inputs) (Modifier, error) {
		donors := assignDonors(in.Baseline)
		return func(_ context.Context, request *core.Request, index int, _ dataset.Item) error {
			spans, err := in.readSpans(donors[index])
			replaceLatents(request, spans...)
			return err
		}, nil
	},
}

// assignDonors arranges the items that have latents in one shuffled cycle. No item is then
// its own donor, and few get an adjacent item, which often has the same question.
func assignDonors(baseline []rundir.Prediction) map[int]int {
	cycle := slices.DeleteFunc(dataset.Shuffle(len(baseline), 0, 0), func(index int) bool { return !hasLatents(baseline[index]) })
	donors := map[int]int{}
	if len(cycle) < 2 {
		return donors
	}
	for i, index := range cycle {
		donors[index] = cycle[(i+1)%len(cycle)]
	}
	return donors
}

package intervention

import (
	"context"
	"math/rand/v2"
	"slices"

	"sketchlab/core"
	"sketchlab/internal/dataset"
)

// noise samples each element from a normal distribution with the mean and the standard
// deviation that the element has at that step in the baseline.
var noise = &Intervention{
	Name:        "noise",
	NewSelector: selectWithLatents,
	NewModifier: func(in Inputs) (Modifier, error) {
		means, deviations, err := in.computeMoments()
		return func(_ context.Context, request *core.Request, _ int, _ dataset.Item) error {
			seed := request.Seed
			request.ReplaceLatent = func(span, step int, _ []float32) []float32 {
				random := rand.New(rand.NewPCG(seed, uint64(span)<<32|uint64(step)))
				latent := slices.Clone(getClampedRow(means, step))
				for i, deviation := range getClampedRow(deviations, step) {
					latent[i] += deviation * float32(random.NormFloat64())
				}
				return latent
			}
			return nil
		}, err
	},
}

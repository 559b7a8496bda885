package intervention

import (
	"context"

	"sketchlab/core"
	"sketchlab/internal/dataset"
)

// mean replaces each latent with the mean of the baseline's latents at that step.
var mean = &Intervention{
	Name:        "mean",
	NewSelector: selectWithLatents,
	NewModifier: func(in Inputs) (Modifier, error) {
		means, _, err := in.computeMoments()
		return func(_ context.Context, request *core.Request, _ int, _ dataset.Item) error {
			replaceLatents(request, means)
			return nil
		}, err
	},
}

package intervention

import (
	"context"

	"sketchlab/core"
	"sketchlab/internal/dataset"
)

// zero replaces every latent with the zero vector.
var zero = &Intervention{
	Name:        "zero",
	NewSelector: selectWithLatents,
	NewModifier: func(Inputs) (Modifier, error) {
		return func(_ context.Context, request *core.Request, _ int, _ dataset.Item) error {
			request.ReplaceLatent = func(_, _ int, latent []float32) []float32 { return make([]float32, len(latent)) }
			return nil
		}, nil
	},
}

package intervention

import (
	"context"

	"sketchlab/core"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// skip closes every span before its first latent.
var skip = &Intervention{
	Name: "skip",
	NewSelector: func(baseline []rundir.Prediction) Selector {
		return func(index int, _ dataset.Item) bool { return len(baseline[index].Spans) > 0 }
	},
	NewModifier: func(Inputs) (Modifier, error) {
		return func(_ context.Context, request *core.Request, _ int, _ dataset.Item) error {
			request.SkipSpans = true
			return nil
		}, nil
	},
}

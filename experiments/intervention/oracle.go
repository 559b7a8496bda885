package intervention

import (
	"context"

	"sketchlab/core"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// oracle replaces the latents with the true targets of the item's sketches.
var oracle = &Intervention{
	Name:         "oracle",
	NeedsTargets: true,
	NewSelector: func(baseline []rundir.Prediction) Selector {
		return func(index int, item dataset.Item) bool { return len(item.Sketches) > 0 && hasLatents(baseline[index]) }
	},
	NewModifier: func(in Inputs) (Modifier, error) {
		return func(ctx context.Context, request *core.Request, _ int, item dataset.Item) error {
			spans, err := in.GetTargets(ctx, item)
			replaceLatents(request, spans...)
			return err
		}, nil
	},
}

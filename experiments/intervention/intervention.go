// Package intervention modifies a model's latents during decoding, to test whether it uses them.
//
// Each intervention is one file, and one entry in this file's table. It works from the
// baseline: the predictions that the model made without it.
package intervention

import (
	"context"
	"fmt"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// all lists the interventions in the order in which messages name them.
var all = []*Intervention{
	zero,
	noise,
	mean,
	swap,
	oracle,
	skip,
}

// An Intervention is one way to modify latents.
type Intervention struct {
	// Name is the value in eval.interventions, and is hashed into the decoding's identity.
	Name string
	// NeedsTargets restricts the intervention to jobs and evals that can supply [Inputs.GetTargets].
	NeedsTargets bool
	// NewSelector returns the test for whether an item's response can differ from the
	// baseline. The other items are not decoded again.
	NewSelector func(baseline []rundir.Prediction) Selector
	// NewModifier prepares the intervention for one eval.
	NewModifier func(Inputs) (Modifier, error)
}

// A Selector reports whether an intervention affects the item at index.
type Selector func(index int, item dataset.Item) bool

// A Modifier applies an intervention to the request for an item that its [Selector] accepts.
type Modifier func(ctx context.Context, request *core.Request, index int, item dataset.Item) error

// Inputs are what an intervention may read.
type Inputs struct {
	Baseline []rundir.Prediction // by item index
	// ReadLatents reads one span of a baseline prediction from disk.
	ReadLatents func(rundir.Span) (engine.Matrix, error)
	// GetTargets returns the projected targets of each of an item's sketches.
	GetTargets func(context.Context, dataset.Item) ([]engine.Matrix, error)
}

// ListNames returns the names of all interventions.
func ListNames() []string {
	names := make([]string, len(all))
	for i, entry := range all {
		names[i] = entry.Name
	}
	return names
}

// Find returns the intervention with a name.
func Find(name string) (*Intervention, error) {
	for _, entry := range all {
		if entry.Name == name {
			return entry, nil
		}
	}
	return nil, fmt.Errorf("unknown intervention %q; expected one of %q", name, ListNames())
}

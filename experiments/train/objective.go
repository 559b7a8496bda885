package train

import (
	"context"

	"sketchlab/core"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
)

// objectives is the table of the losses that a stage can minimize.
var objectives = map[plan.Objective]struct {
	create func(context.Context, objectiveInputs) (objective, error)
	// usesRowFeatures says that a row's images are known, and so can be cached, before its step.
	usesRowFeatures bool
}{
	plan.ResponseObjective: {newResponseObjective, true},
	plan.PartTaskObjective: {newPartTaskObjective, false},
}

type objectiveInputs struct {
	stage     plan.Stage
	collator  *collate.Collator
	loader    *model.Loader
	optimizer optim.Config
	ranks     *ranks.Group
}

// An objective computes one kind of loss, and updates the weights by it.
type objective interface {
	// PrepareStep does the part of a step that can run concurrently with the step before.
	PrepareStep(ctx context.Context, rows []int, seeds data.SampleSeeds) (stepFunc, error)
	// Validate returns the losses on the validation data, by name.
	Validate(ctx context.Context) (map[string]float64, error)
	Optimizer() *optim.AdamW
	// Close frees the optimizer state, and leaves the model open.
	Close()
}

// A stepFunc updates the weights once, and also returns the terms of its loss by name. It
// fails with [core.ErrEmptyBatch] if every row was skipped.
type stepFunc func() (core.StepMetrics, map[string]float64, error)

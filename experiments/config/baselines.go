package config

import (
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
)

// durationKeys are the keys of [train] that give its duration.
var durationKeys = []string{"steps", "epochs"}

// A baselineKind is the reason that a variant is deliberately untrained. Overrides
// for the whole experiment, such as --set train.steps=10, must not train it.
type baselineKind int

const (
	notBaseline      baselineKind = iota
	explicitBaseline              // it has train.steps = 0
	implicitBaseline              // it has no [train] table and no stage, unlike another variant
)

// classifyBaselines returns the kind of baseline that each variant is.
func (l *loader) classifyBaselines(variants []*tree.Node) ([]baselineKind, error) {
	kinds := make([]baselineKind, len(variants))
	for i, variant := range variants {
		row, err := merger.Merge(l.file.WithoutKeys("variant"), getVariantLayer(variant))
		if err != nil {
			return nil, err
		}
		axes, err := overlay.ParseAxes(variant.Get("sweep"))
		if err != nil {
			return nil, err
		}
		sweepsTrain := slices.ContainsFunc(axes, func(axis overlay.Axis) bool { return axis.Path[0] == "train" })
		stages, _ := row.Get("stage").GetTables() // resolveRow reports the error
		switch {
		case slices.ContainsFunc(axes, isDurationAxis):
		case hasZeroSteps(row):
			kinds[i] = explicitBaseline
		case row.Get("train") == nil && len(stages) == 0 && !sweepsTrain:
			kinds[i] = implicitBaseline
		}
	}
	if slices.Contains(kinds, notBaseline) {
		return kinds, nil
	}
	// No variant trains, so the overrides enable training.
	for i, variant := range variants {
		if !hasZeroSteps(variant) {
			kinds[i] = notBaseline
		}
	}
	return kinds, nil
}

func isDurationAxis(axis overlay.Axis) bool {
	return len(axis.Path) == 2 && axis.Path[0] == "train" && slices.Contains(durationKeys, axis.Path[1])
}

func hasZeroSteps(table *tree.Node) bool {
	steps := table.Get("train", "steps")
	return steps != nil && steps.Value == any(int64(0))
}

// removeDuration returns overrides without train.steps and train.epochs.
func removeDuration(overrides *tree.Node) *tree.Node {
	if train := overrides.Get("train"); train.IsTable() {
		return overrides.WithKey("train", train.WithoutKeys(durationKeys...))
	}
	return overrides
}

// validateDurationOverride rejects a duration from --set that no row trains for.
func (l *loader) validateDurationOverride(rows []Row) error {
	if hasZeroSteps(l.overrides) || slices.ContainsFunc(rows, func(row Row) bool { return len(row.Stages) > 0 }) {
		return nil
	}
	for _, key := range durationKeys {
		if n := l.overrides.Get("train", key); n != nil {
			return n.Errorf("no row of %s is trained; --set does not train a variant or a stage that has train.steps = 0", l.path)
		}
	}
	return nil
}

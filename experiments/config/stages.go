package config

import (
	"fmt"
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
)

// resolveRow sets a row's settings and stages.
func (l *loader) resolveRow(row *Row, kind baselineKind, variant, point overlay.Layer) error {
	nonRowKeys := slices.Concat(experimentKeys, []string{"variant", "sweep"})
	base, err := merger.Merge(l.file.WithoutKeys(nonRowKeys...), variant, point)
	if err != nil {
		return err
	}
	overrides := l.overrides.WithoutKeys(nonRowKeys...)
	switch {
	case kind == explicitBaseline:
		overrides = removeDuration(overrides)
	case kind == implicitBaseline && base.Get("train") == nil:
		overrides = overrides.WithoutKeys("train")
	}
	merged, err := merger.Merge(base, overlay.Layer{Table: overrides, IsShared: true})
	if err != nil {
		return err
	}
	stages, err := getStages(merged)
	if err != nil {
		return err
	}
	merged = merged.WithoutKeys("stage")
	hosted, err := decodeHosted(merged)
	if err != nil {
		return err
	}
	isTrained := (merged.Get("train") != nil || len(stages) > 0) && !hasZeroSteps(merged) && !hosted.IsStandalone()
	hasImplicitStage := isTrained && len(stages) == 0
	if row.Settings, err = l.resolveSettings(row.Name, merged, isTrained, hasImplicitStage); err != nil {
		return err
	}
	if hasImplicitStage {
		row.Stages = []Stage{{"train", row.Settings}}
	}
	for _, stage := range stages {
		stageKeys, err := l.mergeStage(base, stage, overrides)
		if err != nil {
			return err
		}
		isActive := isTrained && !hasZeroSteps(stageKeys)
		settings, err := l.resolveSettings(row.Name, stageKeys, isTrained, isActive)
		if err != nil {
			return err
		}
		if isActive {
			l.recordStageUses(variant.Table, stageKeys)
			row.Settings = settings
			row.Stages = append(row.Stages, Stage{stage.GetString("name"), settings})
		}
	}
	if len(row.Stages) == 0 && len(row.Evals) == 0 {
		return fmt.Errorf("%s: %q has nothing to do: it needs a [train] table or an [[eval]]", l.path, row.Name)
	}
	return nil
}

// mergeStage applies a stage's keys to base, then the overrides, then their stage.NAME.KEY.
func (l *loader) mergeStage(base, stage, overrides *tree.Node) (*tree.Node, error) {
	if hasZeroSteps(stage) { // a skipped stage stays skipped
		overrides = removeDuration(overrides)
	}
	stageOverrides, err := overlay.NormalizeStage(l.overrides.Get("stage", stage.GetString("name")))
	if err != nil {
		return nil, err
	}
	if stageOverrides != nil {
		stageOverrides = stageOverrides.WithoutKeys("name", "trains")
	}
	return merger.Merge(base.WithoutKeys("stage"),
		overlay.Layer{Table: stage.WithoutKeys("name", "trains"), IsShared: true},
		overlay.Layer{Table: overrides.WithoutKeys("stage"), IsShared: true},
		overlay.Layer{Table: stageOverrides, IsShared: true})
}

// getStages returns a row's [[stage]] tables, after validating their keys.
func getStages(row *tree.Node) ([]*tree.Node, error) {
	stages, err := row.Get("stage").GetTables()
	if err != nil {
		return nil, err
	}
	if _, err := tree.ListNames(stages); err != nil {
		return nil, err
	}
	for _, stage := range stages {
		if err := stage.ValidateKeys([]string{"name", "trains", "model", "data", "validation", "encoder", "loss", "decoder", "train"}); err != nil {
			return nil, err
		}
		if model := stage.Get("model"); model.IsTable() {
			if keys := model.WithoutKeys("picture_tokens").Keys(); len(keys) > 0 {
				return nil, model.Get(keys[0]).Errorf("a stage continues with the model of the previous stage, and can only change its picture_tokens")
			}
		}
	}
	return stages, nil
}

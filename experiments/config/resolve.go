package config

import (
	"cmp"
	"fmt"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/plugins"
)

// resolveSettings applies the defaults to the explicit keys of a row or of one of its stages,
// and validates the result. isTrained is true if the row has any training, and isActiveStage
// if it trains with these keys.
func (l *loader) resolveSettings(rowName string, explicit *tree.Node, isTrained, isActiveStage bool) (Settings, error) {
	var s Settings
	if err := tree.Decode(explicit, &s); err != nil {
		return s, err
	}
	if s.Model.Source == "" && !s.Hosted.IsStandalone() {
		return s, fmt.Errorf("%s: model.source: %q needs a model: a Hub ID, a directory, a run or %q", l.path, rowName, TinyModel)
	}
	if isActiveStage && len(s.Data.ListSources()) == 0 {
		return s, fmt.Errorf("%s: data.source: %q is trained, so it needs data: a directory, a file, a Hub dataset%s", l.path, rowName, formatTaskSources())
	}
	model, err := l.inspectModel(s.Model, explicit.Get("model"))
	if err != nil {
		return s, err
	}
	model.Defaults = selectInheritedDefaults(model.Defaults, explicit, isTrained)
	method, err := l.getMethod(explicit, model, isTrained)
	if err != nil {
		return s, err
	}
	complete, err := applyDefaults(explicit, model, method, isTrained)
	if err != nil {
		return s, err
	}
	if complete, err = applyEvalDefaults(complete, model); err != nil {
		return s, err
	}
	if err := tree.Decode(complete, &s); err != nil {
		return s, err
	}
	applySourceDefaults(&s, model)
	applyTrainDefaults(&s.Train, explicit.Get("train"), model)
	if err := l.resolvePlugins(&s, complete, model); err != nil {
		return s, err
	}
	if l.inspectsModels && isActiveStage {
		if err := validateTrains(s.Train.Trains, complete.Get("train", "trains"), method); err != nil {
			return s, err
		}
	}
	err = cmp.Or(validateSettings(s, complete), l.validateEvals(s.Evals, complete), validateSources(complete))
	if err != nil {
		return s, err
	}
	l.recordUses(s, complete, isActiveStage)
	return s, nil
}

func (l *loader) inspectModel(model Model, table *tree.Node) (ModelInfo, error) {
	for _, key := range tree.ListKeys[TinySize]() {
		if size := table.Get(key); size != nil && model.Source != TinyModel {
			return ModelInfo{}, size.Errorf("only %s has a size to choose", TinyModel)
		}
	}
	info := ModelInfo{Base: model.Source}
	if l.inspectsModels && model.Source != "" {
		var err error
		if info, err = l.catalog.Inspect(model.Source); err != nil {
			return info, table.Get("source").Errorf("%w", err)
		}
	}
	info.HasNewConnector = info.HasNewConnector || info.Base == TinyModel || model.Tower.Exists()
	return info, nil
}

// getMethod returns the method of a row's decoder, on which some defaults depend.
func (l *loader) getMethod(explicit *tree.Node, model ModelInfo, isTrained bool) (plugins.Method, error) {
	if !l.inspectsModels || !isTrained {
		return plugins.Method{}, nil
	}
	complete, err := applyDefaults(explicit, model, plugins.Method{}, isTrained)
	if err != nil {
		return plugins.Method{}, err
	}
	var decoder Plugin
	if err := tree.Decode(complete.Get("decoder"), &decoder); err != nil {
		return plugins.Method{}, err
	}
	if err := l.resolvePlugin(&decoder, plugins.KindDecoder, complete.Get("decoder"), model); err != nil {
		return plugins.Method{}, err
	}
	return l.catalog.Method(decoder)
}

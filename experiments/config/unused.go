package config

import (
	"cmp"
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
)

// An unusedKey is a key that has no effect on one row.
type unusedKey struct {
	origin tree.Origin
	cause  string
}

// recordUse records whether key, which may be nil, affects a row. If it does not,
// disabler is the key that disables it, and cause is the message.
func (l *loader) recordUse(key *tree.Node, isUsed bool, disabler *tree.Node, cause string) {
	// A resolved file has every key of every row, whether or not it applies.
	if key == nil || key.Origin.IsDefault() || key.Origin.IsResolved {
		return
	}
	// An override need not remove the inherited keys that it disables.
	if isUsed || disabler != nil && l.getPrecedence(disabler.Origin) > l.getPrecedence(key.Origin) {
		l.usedKeys[key.Origin] = true
		return
	}
	l.unusedKeys = append(l.unusedKeys, unusedKey{key.Origin, cause})
}

// getPrecedence ranks --set above the file, and the file above those that it extends.
func (l *loader) getPrecedence(origin tree.Origin) int {
	switch origin.Source {
	case l.overrides.Origin.Source:
		return 2
	case l.path:
		return 1
	}
	return 0
}

// validateKeysAreUsed rejects a key that affects no row.
func (l *loader) validateKeysAreUsed() error {
	for _, key := range l.unusedKeys {
		if !l.usedKeys[key.origin] {
			return key.origin.Errorf("has no effect on any row: %s", key.cause)
		}
	}
	return nil
}

// recordUses records which of a row's conditional keys apply. isActiveStage is true if
// the row trains with these settings.
func (l *loader) recordUses(s Settings, row *tree.Node, isActiveStage bool) {
	evals, _ := row.Get("eval").GetTables()
	for i, eval := range evals {
		l.recordEvalUses(s.Evals[i], eval, s.Hosted)
		l.recordTaskOptionUses(eval, row.Get("data"), s.Evals[i].Source)
	}
	if hosted := row.Get("hosted"); hosted != nil {
		for _, key := range hosted.Keys() {
			l.recordUse(hosted.Get(key), s.Hosted.Exists(), hosted.Get("url"), "hosted.url and hosted.model are not set")
		}
	}
	if !isActiveStage {
		return
	}
	l.recordTaskOptionUses(row.Get("data"), nil, append(s.Data.ListSources(), s.Validation.Source)...)
	validation := row.Get("validation")
	disabler := cmp.Or(validation.Get("fraction"), validation.Get("source"))
	for _, key := range []string{"every", "limit"} {
		l.recordUse(validation.Get(key), s.Validation.Enabled(), disabler, "validation.fraction and validation.source are not set")
	}
	train := row.Get("train")
	if rank := train.Get("lora", "rank"); rank != nil && !rank.IsEmpty() {
		l.recordUse(rank, s.Train.LoRA.Exists(), train.Get("trains"), `LoRA adapts the language model, and train.trains lacks "llm"`)
	}
	if epochs := train.Get("epochs"); epochs != nil && !epochs.Origin.IsDefault() && s.Train.Steps > 0 {
		l.emitWarningOnce(epochs.Errorf("is ignored, since steps = %d is set in the same table", s.Train.Steps))
	}
}

func (l *loader) recordEvalUses(e Eval, eval *tree.Node, hosted Hosted) {
	const greedyCause = "decoding is greedy at temperature 0; set temperature above 0 to sample"
	if e.TopP < 1 {
		l.recordUse(eval.Get("top_p"), e.Temperature > 0, eval.Get("temperature"), greedyCause)
	}
	if e.TopK > 0 {
		l.recordUse(eval.Get("top_k"), e.Temperature > 0, eval.Get("temperature"), greedyCause)
	}
	if e.Temperature > 0 {
		l.recordUse(eval.Get("temperature"), !hosted.Exists(), nil, "a hosted model is not sent this setting")
	}
	for _, key := range []string{"system", "prompt"} {
		if eval.GetString(key) != "" {
			l.recordUse(eval.Get(key), !hosted.IsStandalone(), nil, "a hosted model is not sent this setting")
		}
	}
}

// recordStageUses records which of a variant's training keys take effect in stage,
// which holds the merged keys of one stage.
func (l *loader) recordStageUses(variant, stage *tree.Node) {
	train := variant.Get("train")
	if !train.IsTable() {
		return
	}
	for _, name := range train.Keys() {
		key := train.Get(name)
		final := cmp.Or(stage.Get("train", name), stage.Get("train", overlay.GetAlternative("train", name)))
		if !key.IsTable() {
			l.recordUse(key, final == key, final, "every stage overrides it; set stage.NAME.train."+name)
		}
	}
}

// emitWarningOnce passes a warning to the hook, unless another row already caused it.
func (l *loader) emitWarningOnce(warning error) {
	if l.inspectsModels && l.hooks.Warn != nil && !slices.Contains(l.warnings, warning.Error()) {
		l.warnings = append(l.warnings, warning.Error())
		l.hooks.Warn(warning)
	}
}

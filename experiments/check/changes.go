package check

import (
	"maps"
	"slices"
	"strings"

	"sketchlab/experiments/plan"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/synthetic"
	"sketchlab/plugins"
)

// findDifferingKeys returns the keys on which the rows disagree, or that only some
// of them have. An untrained row's lack of a training key counts only if a single
// row is trained; otherwise every trained row would list the settings that they have in common.
func findDifferingKeys(jobs []*plan.Job) []string {
	rows := slices.CompactFunc(slices.Clone(jobs), func(a, b *plan.Job) bool { return a.Row.Name == b.Row.Name })
	values := map[string][]string{}
	trainedCount := 0
	for _, job := range rows {
		for key, value := range job.ListComparedSettings() {
			values[key] = append(values[key], value)
		}
		if len(job.Stages) > 0 {
			trainedCount++
		}
	}
	maps.DeleteFunc(values, func(key string, found []string) bool {
		expectedCount := len(rows)
		if trainedCount > 1 && !matchesKey(key, "model", "decoder", "hosted", "eval") {
			expectedCount = trainedCount
		}
		return len(found) == expectedCount && len(slices.Compact(found)) == 1
	})
	return slices.Sorted(maps.Keys(values))
}

// matchesKey reports whether a dotted key is one of some keys, or lies under one.
func matchesKey(key string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(parent string) bool { return key == parent || strings.HasPrefix(key, parent+".") })
}

// An input is a model, dataset or plugin that has a fingerprint in the manifest.
type input struct {
	key          string   // of the fingerprint
	plugin       string   // the plugin's table, if the input is a plugin
	paths        []string // the settings that only say where the input is
	dependencies []string // the other settings that the fingerprint depends on
}

// isPluginKey reports whether the plugin's fingerprint covers a setting.
func (in input) isPluginKey(key string) bool {
	return in.plugin != "" && matchesKey(key, in.plugin) && key != "loss.weight"
}

// sampleKeys are the settings that affect both the training and the validation samples.
var sampleKeys = listSampleKeys()

func listSampleKeys() []string {
	keys := []string{"data.exclude", "data.bad_rows", "data.omit_missing_sketches", "validation.fraction"}
	for _, table := range synthetic.ListOptionTables() {
		keys = append(keys, "data."+table)
	}
	return keys
}

var inputs = []input{
	{key: "model.source", paths: []string{"model.source"}, dependencies: []string{"model.width", "model.layers", "model.heads", "model.mlp", "model.tower"}},
	{key: "data.source", paths: []string{"data.source", "data.mix"}, dependencies: slices.Concat(sampleKeys, []string{"data.limit"})},
	{key: "validation.source", paths: []string{"validation.source"}, dependencies: slices.Concat(sampleKeys, []string{"validation.limit"})},
	{key: "model.tower.source", plugin: "model.tower"},
	{key: "encoder.source", plugin: "encoder"},
	{key: "decoder", plugin: "decoder"},
	{key: "loss", plugin: "loss"},
}

// A stageView is one stage of a manifest's run, with no stage prefix on its keys.
type stageView struct{ settings, fingerprints map[string]string }

// newStageView returns the view of a run's stage, or of the run's own keys for an
// index past its last stage.
func newStageView(entry rundir.Run, index int) stageView {
	selectKeys := func(all map[string]string) map[string]string {
		selected := map[string]string{}
		for key, value := range all {
			if index >= len(entry.Stages)-1 {
				if !matchesKey(key, "stage") {
					selected[key] = value
				}
			} else if own, ok := strings.CutPrefix(key, "stage."+entry.Stages[index].Name+"."); ok {
				selected[own] = value
			} else if matchesKey(key, "model") && key != "model.picture_tokens" {
				selected[key] = value
			}
		}
		return selected
	}
	return stageView{selectKeys(entry.Settings), selectKeys(entry.Fingerprints)}
}

func listChangedKeys(before, now map[string]string) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(now)))
	keys = slices.DeleteFunc(keys, func(key string) bool { return before[key] == now[key] })
	slices.Sort(keys)
	return slices.Compact(keys)
}

// findChanges names the settings that changed with an effect, and the inputs whose
// change no setting explains.
func findChanges(index *pluginid.Index, before, now stageView) []string {
	keys := listChangedKeys(before.settings, now.settings)
	hasChanged := func(parents ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return matchesKey(key, parents...) })
	}
	var causes []string
	for _, in := range inputs {
		old, current := before.fingerprints[in.key], now.fingerprints[in.key]
		switch {
		case old == "" || current == "": // the settings show what was added or removed
		case old == current: // it has only moved
			keys = slices.DeleteFunc(keys, func(key string) bool { return matchesKey(key, in.paths...) || in.isPluginKey(key) })
		case in.plugin != "":
			if hasChanged(in.plugin + ".plugin") {
				break
			}
			parts, isKnown := index.FindChanges(old, current)
			hasChangedOption := slices.ContainsFunc(keys, in.isPluginKey)
			if len(parts) > 0 {
				causes = append(causes, in.plugin+" ("+strings.Join(parts, ", ")+")")
			} else if !isKnown && !hasChangedOption {
				causes = append(causes, in.plugin)
			}
		case hasChanged(in.paths...) || hasChanged(in.dependencies...):
		case in.key == "model.source" && before.fingerprints["model.tower.source"] != now.fingerprints["model.tower.source"]:
		case in.key == "validation.source" && now.settings[in.key] == "": // it is a fraction of the data
		case strings.HasPrefix(now.settings[in.key], "builtin:"): // it follows from other settings, such as train.steps
		default:
			causes = append(causes, in.key+" (content)")
		}
	}
	return append(causes, keys...)
}

// explainTraining names what has changed in a stage since the earlier entry of its run.
func explainTraining(pluginIndex *pluginid.Index, before, now rundir.Run, index int, decoder plugins.Info) []string {
	if index >= len(before.Stages) {
		return []string{"the list of stages"}
	}
	if before.Stages[index].Training == now.Stages[index].Training {
		return nil
	}
	irrelevant := []string{"hosted"}
	for _, option := range decoder.Options {
		if option.DecodingOnly {
			irrelevant = append(irrelevant, "decoder."+option.Name)
		}
	}
	causes := findChanges(pluginIndex, newStageView(before, index), newStageView(now, index))
	causes = slices.DeleteFunc(causes, func(cause string) bool {
		// Only the first stage starts from the model.
		inherited := index > 0 && matchesKey(cause, "model") && cause != "model.picture_tokens"
		return inherited || matchesKey(cause, irrelevant...)
	})
	if index > 0 && before.Stages[index-1].Training != now.Stages[index-1].Training {
		causes = append(causes, "the weights from stage "+now.Stages[index-1].Name)
	}
	return causes
}

// findEarlierEval returns the eval of an earlier entry that corresponds to e.
func findEarlierEval(before rundir.Run, e rundir.Eval) (rundir.Eval, bool) {
	for _, old := range before.Evals {
		if old.Name == e.Name && old.Intervention == e.Intervention {
			return old, true
		}
	}
	return rundir.Eval{}, false
}

// explainDecoding names what has changed in an eval since the earlier entry of its run.
func explainDecoding(pluginIndex *pluginid.Index, before, now rundir.Run, e rundir.Eval) []string {
	old, found := findEarlierEval(before, e)
	if !found || old.Decoding == e.Decoding {
		return nil
	}
	causes := findChanges(pluginIndex, newStageView(before, len(before.Stages)), newStageView(now, len(now.Stages)))
	if getLastTrainingID(before) != getLastTrainingID(now) {
		causes = []string{"the trained weights"}
	} else {
		causes = slices.DeleteFunc(causes, func(cause string) bool {
			key, _, _ := strings.Cut(cause, " ")
			return !matchesKey(key, "decoder", "hosted") && (len(now.Stages) > 0 || !matchesKey(key, "model"))
		})
	}
	for _, key := range listChangedKeys(old.Settings, e.Settings) {
		causes = append(causes, "eval."+key)
	}
	if old.Items != e.Items {
		causes = append(causes, "the eval's items")
	}
	if old.Prompt != e.Prompt {
		causes = append(causes, "the eval's prompt")
	}
	if old.ImageLimits != e.ImageLimits {
		causes = append(causes, "eval.picture_tokens")
	}
	return causes
}

func getLastTrainingID(entry rundir.Run) string {
	if len(entry.Stages) == 0 {
		return ""
	}
	return entry.Stages[len(entry.Stages)-1].Training
}

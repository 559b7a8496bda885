package results

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/experiments/rundir"
	"sketchlab/tables"
)

// splitStageKey splits a key such as "stage.warm.data.source" into the prefix of its
// stage and the key within the stage. The keys of the last stage have no prefix.
func splitStageKey(run rundir.Run, key string) (prefix, name string) {
	for _, stage := range run.Stages {
		prefix := "stage." + stage.Name + "."
		if name, ok := strings.CutPrefix(key, prefix); ok {
			return prefix, name
		}
	}
	return "", key
}

// selectSettings returns the settings of all stages that are in the given TOML tables.
func selectSettings(run rundir.Run, tableNames ...string) map[string]string {
	settings := map[string]string{}
	for key, value := range run.Settings {
		_, name := splitStageKey(run, key)
		tableName, _, _ := strings.Cut(name, ".")
		if slices.Contains(tableNames, tableName) {
			settings[key] = value
		}
	}
	return settings
}

// describeInputs returns the run's fingerprints, each under the settings that select its input.
func describeInputs(run rundir.Run) map[tables.Input]string {
	inputs := map[tables.Input]string{}
	for key, fingerprint := range run.Fingerprints {
		_, name := splitStageKey(run, key)
		tableName, _, _ := strings.Cut(name, ".")
		settings := selectSettings(run, tableName)
		if tableName == "data" || tableName == "validation" {
			settings = selectSettings(run, "data", "validation")
		}
		delete(settings, "loss.weight") // not an option of the plugin
		description := fmt.Sprintf("%q", settings)
		// Built-in data and models are generated to fit other settings, such as train.steps.
		generated := slices.Contains([]string{"model", "data", "validation"}, tableName) && strings.Contains(description, "builtin:")
		if !generated {
			inputs[tables.Input{Key: key, Settings: description}] = fingerprint
		}
	}
	return inputs
}

// lossNeutralOptions lists, by built-in decoder, the options that change neither which
// tokens are supervised nor what the model is shown of the targets. Any other option may.
var lossNeutralOptions = map[string][]string{
	"skila":     {"tokens", "projector", "standardize"},
	"skila-v":   {"tokens", "projector", "standardize"},
	"pause":     {"tokens"},
	"sketchpad": {"projected", "head_width", "head_heads", "head_cross_layers", "head_self_layers", "head_pictures", "head_positions", "head_dropout"},
}

// describeLossDefinition returns a string that is equal for two runs only if their validation
// losses are means over the same tokens of the same data.
func describeLossDefinition(run rundir.Run) string {
	settings := selectSettings(run, "data", "decoder")
	maps.DeleteFunc(settings, func(key, _ string) bool {
		prefix, name := splitStageKey(run, key)
		option, isOption := strings.CutPrefix(name, "decoder.")
		return isOption && slices.Contains(lossNeutralOptions[run.Settings[prefix+"decoder.plugin"]], option)
	})
	settings["model.source"] = run.Settings["model.source"] // for its tokenizer
	settings["validation.source"] = run.Fingerprints["validation.source"]
	return fmt.Sprintf("%q", settings)
}

// hasUsableLoss reports whether the validation loss can rank the run. With true sketches
// fed in, the lowest loss is that of the model that depends on them most, which tends to decode worst.
func hasUsableLoss(run rundir.Run) bool { return run.Settings["decoder.feed"] != "target" }

// countSharedItems returns, by eval, how many of its items also occur in the eval called
// name. Evals without such items are left out.
func (j *Join) countSharedItems(name string) (map[string]int, error) {
	itemSets := map[[2]string]joinedEval{} // by eval name and items ID
	for _, row := range j.rows {
		for _, seed := range row.seeds {
			for _, joined := range seed.evals {
				key := [2]string{joined.eval.Name, joined.eval.Items}
				if _, found := itemSets[key]; !found || joined.reader.HasItems(joined.eval.Items) {
					itemSets[key] = joined
				}
			}
		}
	}
	own := map[[sha256.Size]byte]bool{}
	others := map[string][][][sha256.Size]byte{}
	for _, joined := range itemSets {
		eval := joined.eval
		digests, err := joined.reader.DigestItems(eval.Items)
		if err != nil {
			return nil, err
		}
		if eval.Name != name {
			others[eval.Name] = append(others[eval.Name], digests)
			continue
		}
		for _, digest := range digests {
			own[digest] = true
		}
	}
	shared := map[string]int{}
	for eval, sets := range others {
		for _, digests := range sets {
			digests = slices.DeleteFunc(digests, func(digest [sha256.Size]byte) bool { return !own[digest] })
			if len(digests) > shared[eval] {
				shared[eval] = len(digests)
			}
		}
	}
	return shared, nil
}

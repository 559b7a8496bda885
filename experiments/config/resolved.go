package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/experiments/config/internal/tree"
)

// Format returns a value in TOML syntax, on one line.
func Format(value any) string { return tree.Format(value) }

// Flatten returns the values of one of this package's structs by dotted key, each key
// starting with prefix. It omits [Settings.Evals].
func Flatten(prefix string, settings any) map[string]any { return tree.Flatten(prefix, settings) }

// FormatResolvedFile returns an equivalent experiment file that depends on no other: every row
// is a variant with all its keys, and every path is absolute.
func (e *Experiment) FormatResolvedFile() []byte {
	var file strings.Builder
	writeKeys := func(keys map[string]any) {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			fmt.Fprintf(&file, "%s = %s\n", key, Format(keys[key]))
		}
	}
	writeTable := func(header, name string, keys map[string]any) {
		fmt.Fprintf(&file, "\n[[%s]]\nname = %s\n", header, Format(name))
		writeKeys(keys)
	}
	file.WriteString(tree.ResolvedHeader)
	writeKeys(Flatten("", *e))
	for _, row := range e.Rows {
		writeTable("variant", row.Name, flattenVariant(row))
		for _, stage := range row.Stages {
			writeTable("variant.stage", stage.Name, flattenStage(stage))
		}
		for _, eval := range row.Evals {
			writeTable("variant.eval", eval.Name, flattenEval(eval, row.Data))
		}
	}
	return []byte(file.String())
}

func flattenVariant(row Row) map[string]any {
	keys := Flatten("model.", row.Model)
	keys["seeds"] = row.Seeds
	maps.Copy(keys, Flatten("hosted.", row.Hosted))
	if row.Group != "" {
		keys["group"] = row.Group
	}
	if len(row.Stages) == 0 {
		maps.Copy(keys, Flatten("decoder.", row.Decoder))
	}
	return keys
}

func flattenStage(stage Stage) map[string]any {
	keys := Flatten("", stage.Settings)
	maps.DeleteFunc(keys, func(key string, _ any) bool {
		return key == "seeds" || strings.HasPrefix(key, "hosted.") || strings.HasPrefix(key, "model.") && key != "model.picture_tokens"
	})
	return keys
}

func flattenEval(eval Eval, data Data) map[string]any {
	keys := Flatten("", eval)
	delete(keys, "name")
	// These are written even if they are zero, or the eval would inherit them from data.
	keys["system"] = eval.System
	keys["prompt"] = eval.Prompt
	if data.QuestionFirst {
		keys["question_first"] = eval.QuestionFirst
	}
	return keys
}

package overlay

import (
	"slices"

	"sketchlab/experiments/config/internal/tree"
)

// alternatives maps a table and a key to the key that is mutually exclusive with it.
// A layer that sets the first removes an inherited second.
var alternatives = map[string]map[string]string{
	// micro_batch_size already takes precedence over micro_batch_tokens.
	"train":      {"steps": "epochs", "epochs": "steps", "micro_batch_tokens": "micro_batch_size"},
	"data":       {"source": "mix", "mix": "source"},
	"validation": {"source": "fraction", "fraction": "source"},
}

// GetAlternative returns the key of a table that is mutually exclusive with key, or "".
func GetAlternative(tableName, key string) string { return alternatives[tableName][key] }

// listReplacedKeys returns the inherited keys of a table that override replaces with an alternative.
func listReplacedKeys(tableName string, override *tree.Node) []string {
	var replaced []string
	for key, alternative := range alternatives[tableName] {
		// An empty source or mix, or a fraction of 0, only removes its own key.
		if n := override.Get(key); n != nil && (tableName == "train" || !n.IsEmpty()) {
			replaced = append(replaced, alternative)
		}
	}
	return replaced
}

// OverridesPath reports whether a layer sets the key at path, or its alternative.
func (m Merger) OverridesPath(layer *tree.Node, path []string) bool {
	if n := layer.Get(path...); n != nil && !n.IsTable() {
		return true
	}
	if len(path) < 2 {
		return false
	}
	last := len(path) - 1
	if slices.Contains(listReplacedKeys(path[last-1], layer.Get(path[:last]...)), path[last]) {
		return true
	}
	// A key for all stages or all evals also overrides that key of a named one.
	switch {
	case path[0] == "stage" && last > 1:
		return m.OverridesPath(layer, path[2:])
	case path[0] == "eval" && last > 1 && !slices.Contains(m.EvalKeys, path[1]):
		return m.OverridesPath(layer, slices.Concat(path[:1], path[2:]))
	}
	return false
}

// NormalizeStage moves a stage's key trains to train.trains, so that either
// overrides the other.
func NormalizeStage(stage *tree.Node) (*tree.Node, error) {
	trains := stage.Get("trains")
	train := stage.Get("train")
	if trains == nil || train != nil && !train.IsTable() {
		return stage, nil
	}
	if train.Get("trains") != nil {
		return nil, trains.Errorf("is short for train.trains, which this stage also sets; remove one of them")
	}
	return stage.WithoutKeys("trains").WithPath([]string{"train", "trains"}, trains), nil
}

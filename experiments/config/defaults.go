package config

import (
	"cmp"
	"maps"
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
	"sketchlab/plugins"
)

// ModelInfo has the properties of a model that the defaults depend on.
type ModelInfo struct {
	// Base is the directory or Hub ID of the pretrained model, or TinyModel. It
	// differs from the inspected source if that is a run.
	Base string
	// HasNewConnector reports that the connector is not pretrained.
	HasNewConnector bool
	// DynamicResolution reports that an image's token count depends on its size alone.
	DynamicResolution bool
	// Defaults holds the keys that the model provides, such as its decoder.
	Defaults map[string]any
}

// paperDefaults are the settings of the SkiLa paper.
var paperDefaults = tree.Table{
	"seeds":      []any{int64(1)},
	"data":       tree.Table{"bad_rows": "fail", "max_tokens": int64(32768)},
	"validation": tree.Table{"every": int64(100), "keep": "last"},
	"encoder":    tree.Table{"plugin": "siglip2"},
	"loss":       tree.Table{"plugin": "mse", "weight": 0.5},
	"decoder":    tree.Table{"plugin": "skila"},
	"train": tree.Table{
		"epochs": 1.0, "batch_size": int64(128), "learning_rate": 1e-5, "projector_learning_rate": 1e-4,
		"warmup": 0.1, "schedule": "cosine", "weight_decay": 0.1, "clip": 1.0,
		"trains": []any{LLM, Projector}, "micro_batch_tokens": int64(4096),
	},
}

// applyDefaults returns a row's keys merged over its defaults.
func applyDefaults(row *tree.Node, model ModelInfo, method plugins.Method, isTrained bool) (*tree.Node, error) {
	var layers []overlay.Layer
	origin := tree.Origin{Variables: row.Origin.Variables}
	addLayer := func(defaults tree.Table) {
		layers = append(layers, overlay.Layer{Table: tree.NewNode(defaults, origin), IsShared: true})
	}
	addLayer(paperDefaults)
	if !isTrained {
		addLayer(tree.Table{"decoder": tree.Table{"plugin": "text"}})
	}
	if method.Loss != "" {
		addLayer(tree.Table{"loss": tree.Table{"plugin": method.Loss}})
	}
	if method.LossWeight > 0 {
		addLayer(tree.Table{"loss": tree.Table{"weight": method.LossWeight}})
	}
	if model.HasNewConnector {
		addLayer(tree.Table{"train": tree.Table{"trains": []any{LLM, Connector, Projector}}})
	}
	if model.Base == TinyModel {
		addLayer(tree.Table{"decoder": tree.Table{"tokens": int64(4)}, "train": tree.Table{"batch_size": int64(32), "learning_rate": 3e-3}})
		addLayer(tree.Table{"train": tree.Table{"steps": int64(1200)}})
	} else if model.DynamicResolution {
		addLayer(tree.Table{"model": tree.Table{"picture_tokens": []any{int64(128), int64(5120)}}})
	}
	addLayer(model.Defaults)
	return merger.Merge(nil, append(layers, overlay.Layer{Table: row})...)
}

// selectInheritedDefaults returns those of a model's defaults that apply to a row. Its seeds
// apply only if the row is untrained. Its encoder is then omitted unless the row
// configures it, since describing an encoder starts its command.
func selectInheritedDefaults(defaults tree.Table, row *tree.Node, isTrained bool) tree.Table {
	defaults = maps.Clone(defaults)
	if isTrained {
		delete(defaults, "seeds")
	} else if row.Get("encoder") == nil {
		delete(defaults, "encoder")
	}
	return defaults
}

// getDefaultEncoderSource returns the source of an encoder that has none, or "" for
// the plugin's own default. Only the built-in encoders have tiny variants.
func getDefaultEncoderSource(encoder string, model ModelInfo) string {
	if encoder == "qwenvit" || model.Base == TinyModel && (encoder == "siglip2" || encoder == "clip") {
		return model.Base
	}
	return ""
}

// applySourceDefaults sets the weights of a mix, and the task options of builtin:tiny.
func applySourceDefaults(s *Settings, model ModelInfo) {
	for i, component := range s.Data.Mix {
		s.Data.Mix[i].Weight = cmp.Or(component.Weight, 1)
	}
	if model.Base != TinyModel {
		return
	}
	s.Data.TaskOptions.applyTinyDefaults(append(s.Data.ListSources(), s.Validation.Source)...)
	for i, eval := range s.Evals {
		s.Evals[i].TaskOptions.applyTinyDefaults(eval.Source)
	}
}

// applyTrainDefaults sets the learning rates that depend on other keys. explicit is
// [train] without its defaults.
func applyTrainDefaults(t *Train, explicit *tree.Node, model ModelInfo) {
	t.LoRA = t.LoRA.applyDefaults(t.Trains)
	if t.LoRA.Exists() && model.Base != TinyModel && explicit.Get("learning_rate") == nil {
		t.LearningRate = loraLearningRate
	}
	if model.Base == TinyModel && explicit.Get("projector_learning_rate") == nil {
		t.ProjectorLearningRate = t.LearningRate
	}
	if t.ConnectorLearningRate == 0 {
		t.ConnectorLearningRate = t.LearningRate
		if model.HasNewConnector && model.Base != TinyModel {
			t.ConnectorLearningRate = t.ProjectorLearningRate
		}
	}
	if t.Steps > 0 {
		t.Epochs = 0
	}
	slices.Sort(t.Trains)
}

// applyEvalDefaults merges each of a row's evals over its defaults.
func applyEvalDefaults(row *tree.Node, model ModelInfo) (*tree.Node, error) {
	array := row.Get("eval")
	if array == nil {
		return row, nil
	}
	defaults := getEvalDefaults(row, model)
	merged := *array
	merged.Items = slices.Clone(array.Items)
	for i, eval := range array.Items {
		var err error
		if merged.Items[i], err = merger.Merge(defaults, overlay.Layer{Table: eval}); err != nil {
			return nil, err
		}
	}
	return row.WithKey("eval", &merged), nil
}

// getEvalDefaults returns the default keys of an eval. Its prompt template, image token
// limits and task options are those of training.
func getEvalDefaults(row *tree.Node, model ModelInfo) *tree.Node {
	defaults := tree.Table{"max_tokens": int64(2048), "top_p": 1.0, "batch_size": int64(16), "extractor": "strict"}
	if model.Base == TinyModel {
		defaults["max_tokens"] = int64(256)
		defaults["batch_size"] = int64(64)
	}
	eval := tree.NewNode(defaults, tree.Origin{})
	inheritedPaths := [][]string{{"model", "picture_tokens"}}
	for _, key := range slices.Concat(tree.ListKeys[PromptTemplate](), TaskOptions{}.ListKeys()) {
		inheritedPaths = append(inheritedPaths, []string{"data", key})
	}
	for _, path := range inheritedPaths {
		if inherited := row.Get(path...); inherited != nil {
			eval = eval.WithKey(path[1], inherited)
		}
	}
	return eval
}

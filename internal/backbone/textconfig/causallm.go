package textconfig

import (
	"maps"
	"slices"
	"strings"

	"sketchlab/engine/models"
)

// A causalLM is a text-only architecture, which stands alone or inside a multimodal model.
type causalLM struct {
	defaults Config
	convert  func(Config) (models.LanguageConfig, error)
}

var causalLMs = map[string]causalLM{
	"llama": {Config{ModelType: "llama", VocabSize: 32000, HiddenSize: 4096, IntermediateSize: 11008, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6, RoPEBase: 1e4}, Config.Convert},
	"qwen2": {Config{VocabSize: 151936, HiddenSize: 4096, IntermediateSize: 22016, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6, RoPEBase: 1e4}, Config.ConvertQwen2},
}

// ListCausalLMs returns the model types that [ReadCausalLM] accepts.
func ListCausalLMs() []string { return slices.Sorted(maps.Keys(causalLMs)) }

// ReadCausalLM reads a text-only model of any supported type. defaultType selects the defaults.
func ReadCausalLM(f *models.Folder, defaultType string) (models.LanguageConfig, error) {
	c, err := Read(f, causalLMs[defaultType].defaults)
	if err != nil {
		return models.LanguageConfig{}, err
	}
	architecture, ok := causalLMs[c.ModelType]
	if !ok {
		return models.LanguageConfig{}, c.Settings.Errorf("model_type %q is not supported here; expected %s", c.ModelType, strings.Join(ListCausalLMs(), " or "))
	}
	if err := c.CheckFullAttention(); err != nil {
		return models.LanguageConfig{}, err
	}
	return architecture.convert(c)
}

// ConvertQwen2 is [Config.Convert] for Qwen2, which has biases on queries, keys and values only.
func (c Config) ConvertQwen2() (models.LanguageConfig, error) {
	m, err := c.Convert()
	m.QKVBias, m.OutputBias, m.MLPBias = true, false, false
	return m, err
}

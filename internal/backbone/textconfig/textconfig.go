// Package textconfig reads the config of a language model, as transformers 4 or 5 writes it.
package textconfig

import (
	"cmp"
	"slices"

	"sketchlab/engine/models"
)

// SlidingLayer is the entry of layer_types for sliding-window attention.
const SlidingLayer = "sliding_attention"

// Config holds the keys that language models have in common.
type Config struct {
	ModelType        string   `json:"model_type"`
	VocabSize        int      `json:"vocab_size"`
	HiddenSize       int      `json:"hidden_size"`
	IntermediateSize int      `json:"intermediate_size"`
	Layers           int      `json:"num_hidden_layers"`
	Heads            int      `json:"num_attention_heads"`
	KVHeads          int      `json:"num_key_value_heads"`
	HeadSize         int      `json:"head_dim"`
	Activation       string   `json:"hidden_act"`
	Epsilon          float32  `json:"rms_norm_eps"`
	AttentionBias    bool     `json:"attention_bias"`
	MLPBias          bool     `json:"mlp_bias"`
	Tied             bool     `json:"tie_word_embeddings"`
	UseSlidingWindow bool     `json:"use_sliding_window"`
	LayerTypes       []string `json:"layer_types"`
	RoPEBase         float64  `json:"rope_theta"`
	RoPEScaling      *RoPE    `json:"rope_scaling"`    // transformers 4
	RoPEParameters   *RoPE    `json:"rope_parameters"` // transformers 5
	RotaryFraction   float64  `json:"partial_rotary_factor"`
	Causal           *bool    `json:"is_causal"`

	// Settings is the text_config section, or the whole file if it is flat.
	Settings models.Settings `json:"-"`
	// OuterTied is tie_word_embeddings at the top level, with the default of Tied.
	OuterTied bool `json:"-"`
}

// Read overrides the defaults in c, which transformers may omit from a file.
func Read(f *models.Folder, c Config) (Config, error) {
	outer := Config{Tied: c.Tied}
	c.Settings, _ = f.Config.Section("text_config")
	if err := cmp.Or(f.Config.Decode(&outer), c.Settings.Decode(&c)); err != nil {
		return c, err
	}
	c.OuterTied = outer.Tied
	if causal := cmp.Or(c.Causal, outer.Causal); causal != nil && !*causal {
		return c, c.Settings.Errorf("is_causal = false: bidirectional attention is not supported")
	}
	return c, nil
}

// CheckFullAttention returns an error if any layer has a sliding window.
func (c Config) CheckFullAttention() error {
	if c.UseSlidingWindow || slices.Contains(c.LayerTypes, SlidingLayer) {
		return c.Settings.Errorf("use_sliding_window: sliding-window attention is not supported")
	}
	return nil
}

// RoPE returns the RoPE settings of the layers with full attention.
func (c Config) RoPE() RoPE {
	rope := cmp.Or(c.RoPEScaling, c.RoPEParameters, &RoPE{})
	r := *cmp.Or(rope.FullAttention, rope)
	r.RotaryFraction = cmp.Or(r.RotaryFraction, c.RotaryFraction)
	r.Base = cmp.Or(r.Base, c.RoPEBase)
	return r
}

// Convert validates c and returns the model that it describes in Llama's architecture.
func (c Config) Convert() (models.LanguageConfig, error) {
	m := models.LanguageConfig{
		VocabSize: c.VocabSize, HiddenSize: c.HiddenSize, Layers: c.Layers, IntermediateSize: c.IntermediateSize,
		Heads: c.Heads, KVHeads: cmp.Or(c.KVHeads, c.Heads), HeadSize: cmp.Or(c.HeadSize, c.HiddenSize/max(c.Heads, 1)),
		Epsilon: c.Epsilon, TiedEmbeddings: c.OuterTied,
		QKVBias: c.AttentionBias, OutputBias: c.AttentionBias, MLPBias: c.MLPBias,
	}
	err := c.Settings.CheckSizes(map[string]int{
		"vocab_size": m.VocabSize, "hidden_size": m.HiddenSize, "intermediate_size": m.IntermediateSize,
		"num_hidden_layers": m.Layers, "num_attention_heads": m.Heads,
	})
	switch {
	case err != nil:
		return m, err
	case m.KVHeads < 1 || m.Heads%m.KVHeads != 0:
		return m, c.Settings.Errorf("num_key_value_heads %d does not divide num_attention_heads %d", m.KVHeads, m.Heads)
	case m.HeadSize < 2 || m.HeadSize%2 != 0:
		return m, c.Settings.Errorf("head_dim must be even and positive, not %d", m.HeadSize)
	}
	if m.Activation, err = models.ParseActivation(c.Activation); err != nil {
		return m, c.Settings.Errorf("%w", err)
	}
	m.Frequencies, err = c.RoPE().ComputeFrequencies(c.Settings, m.HeadSize/2)
	return m, err
}

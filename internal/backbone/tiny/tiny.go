// Package tiny is builtin:tiny, a small, seeded Qwen2.5-VL that needs no download.
package tiny

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/models/qwen25vit"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/qwen25vl"
	"sketchlab/internal/tokenizer"
)

// The template uses one token for each turn, and a space between images, which
// transformers would otherwise treat as one.
const (
	endToken     = "<|im_end|>"
	chatTemplate = `{% for m in messages %}{% if m['content'] is string %}{{ m['content'] }}{% else %}` +
		`{% for c in m['content'] %}{% if c['type'] == 'image' %}{{ '' if loop.first else ' ' }}` +
		qwen25vl.ImageToken + `{% else %}{{ c['text'] }}{% endif %}{% endfor %}` +
		`{% endif %}` + endToken + `{% endfor %}`
)

const ropeBase = 100

// tags are single tokens, whatever the task's extra tokens.
var tags = []string{"<think>", "</think>", "<answer>", "</answer>"}

func init() { backbone.RegisterBuiltin(backbone.Tiny, buildModel) }

func buildModel(c backbone.Config) (*backbone.Builtin, error) {
	hiddenSize, heads := cmp.Or(c.Tiny.Width, 64), cmp.Or(c.Tiny.Heads, 4)
	layers, intermediateSize := cmp.Or(c.Tiny.Layers, 4), cmp.Or(c.Tiny.MLP, 3*hiddenSize)
	tower := qwen25vit.NewTinyModel()
	if err := tower.Config.CheckSizes(map[string]int{"width": hiddenSize, "layers": layers, "heads": heads, "mlp": intermediateSize}); err != nil {
		return nil, err
	}
	if hiddenSize%(2*heads) != 0 || hiddenSize/heads < 6 {
		return nil, fmt.Errorf("%s: a width of %d does not divide into %d heads of an even size, 6 or more", backbone.Tiny, hiddenSize, heads)
	}
	tokenizerJSON := tokenizer.BuildByteLevelJSON([]string{endToken, qwen25vl.ImageToken}, slices.Concat(tags, c.ExtraTokens))
	vocabulary, err := tokenizer.Parse(tokenizerJSON)
	if err != nil {
		return nil, err
	}
	pairs := hiddenSize / heads / 2
	b := &backbone.Builtin{
		Folder: tower,
		Language: models.LanguageConfig{
			VocabSize: vocabulary.Len(), HiddenSize: hiddenSize, Layers: layers, IntermediateSize: intermediateSize,
			Heads: heads, KVHeads: heads, HeadSize: hiddenSize / heads,
			Epsilon: 1e-6, Activation: engine.SiLU, QKVBias: true,
			Frequencies: models.RoPEFrequencies(pairs, ropeBase), MRoPEAxes: models.ExpandSections(chooseSections(pairs)),
		},
		Files:    map[string][]byte{"tokenizer.json": tokenizerJSON, "chat_template.jinja": []byte(chatTemplate)},
		Identity: fmt.Sprintf("%d %d %d %d %q", hiddenSize, layers, heads, intermediateSize, c.ExtraTokens),
	}
	return b, addConfigFiles(b, vocabulary)
}

// chooseSections returns the M-RoPE sections. Qwen's own sections and base would give
// rows and columns the lowest frequencies, which hardly rotate across so small an image.
func chooseSections(pairs int) [3]int {
	section := max(1, pairs/8)
	return [3]int{section, section, pairs - 2*section}
}

// addConfigFiles adds the files that transformers needs to load an export.
func addConfigFiles(b *backbone.Builtin, vocabulary *tokenizer.Tokenizer) (err error) {
	type object = map[string]any
	var tower struct {
		Vision    object `json:"vision_config"`
		Processor object `json:"image_processor"`
	}
	if err := b.Folder.Config.Decode(&tower); err != nil {
		return err
	}
	c := b.Language
	tower.Vision["out_hidden_size"] = c.HiddenSize
	maps.Copy(tower.Processor, object{"image_processor_type": "Qwen2VLImageProcessor", "processor_class": "Qwen2_5_VLProcessor", "patch_size": tower.Vision["patch_size"]})
	imageID, _ := vocabulary.ID(qwen25vl.ImageToken)
	endID, _ := vocabulary.ID(endToken)
	for name, content := range map[string]object{
		"preprocessor_config.json": tower.Processor,
		"tokenizer_config.json":    {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": endToken, "pad_token": endToken, "unk_token": nil},
		"config.json": {
			"architectures": []string{"Qwen2_5_VLForConditionalGeneration"}, "model_type": b.Folder.Type, "vision_config": tower.Vision,
			"hidden_size": c.HiddenSize, "intermediate_size": c.IntermediateSize, "num_hidden_layers": c.Layers,
			"num_attention_heads": c.Heads, "num_key_value_heads": c.KVHeads, "rms_norm_eps": c.Epsilon,
			"rope_theta": ropeBase, "rope_scaling": object{"type": "mrope", "mrope_section": chooseSections(c.HeadSize / 2)},
			"tie_word_embeddings": false, "image_token_id": imageID, "bos_token_id": nil, "eos_token_id": endID,
		},
	} {
		if b.Files[name], err = json.Marshal(content); err != nil {
			return err
		}
	}
	return nil
}

package randommodel

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"sketchlab/engine"
	"sketchlab/engine/weights"
	"sketchlab/internal/tokenizer"
)

// A Qwen is a Qwen2.5-VL model whose tokens are the bytes, five of Qwen's own,
// the SpecialTokens and the Words, in that order.
type Qwen struct {
	TransformerSize    // of the language model
	KVHeads, VocabSize int
	Tied               bool
	Tower              TransformerSize

	SpecialTokens, Words []string
	// Template replaces Qwen's chat template.
	Template string
	// Latents, if set, makes it a released SkiLa checkpoint with spans of that
	// length. The first three SpecialTokens are then SkiLa's.
	Latents int
	// Transitions constrain an untied model's greedy responses.
	Transitions []Transition `json:"-"`
}

// A Transition has any token of From followed by one of To. Which one is left to the
// random layers.
type Transition struct{ From, To []int32 }

// The IDs of the token that ends a response, and of the first special token.
const (
	StopToken         = 257
	FirstSpecialToken = 261
)

// The released shapes.
var (
	QwenTower = TransformerSize{HiddenSize: 1280, IntermediateSize: 3420, Layers: 32, Heads: 16}
	Qwen3B    = Qwen{TransformerSize: TransformerSize{2048, 11008, 36, 16}, KVHeads: 2, VocabSize: 151936, Tied: true, Tower: QwenTower}
	Qwen7B    = Qwen{TransformerSize: TransformerSize{3584, 18944, 28, 28}, KVHeads: 4, VocabSize: 152064, Tower: QwenTower}
)

// ContentTemplate is the part of a chat template that writes message m.
const ContentTemplate = "{% for c in m['content'] %}{{ '<|vision_start|><|image_pad|><|vision_end|>' if c['type'] == 'image' else c['text'] }}{% endfor %}"

const chatMLTemplate = "{% for m in messages %}<|im_start|>{{ m['role'] }}\n" + ContentTemplate + "<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

const embeddingsName, headName = "model.embed_tokens.weight", "lm_head.weight"

// KVSize returns the length of one token's keys in one layer.
func (q Qwen) KVSize() int { return q.KVHeads * q.HiddenSize / q.Heads }

// Write makes dir, which must not exist.
func (q Qwen) Write(dir string) error {
	l := q.buildLayout()
	tensors := l.generateTensors()
	if len(q.Transitions) > 0 {
		tensors[embeddingsName], tensors[headName] = q.applyTransitions(tensors[embeddingsName].Float32s(), tensors[headName].Float32s())
	}
	return l.write(dir, q.buildFiles(), tensors)
}

// applyTransitions adds a random direction for each transition to the embeddings of its From and
// to the head's rows for its To. Its norm exceeds what the layers add.
func (q Qwen) applyTransitions(from, to []float32) (_, _ weights.Tensor) {
	random := rand.New(rand.NewPCG(2, 1))
	for _, transition := range q.Transitions {
		for column := range q.HiddenSize {
			x := float32(random.NormFloat64())
			for _, id := range transition.From {
				from[int(id)*q.HiddenSize+column] += 0.2 * x
			}
			for _, id := range transition.To {
				to[int(id)*q.HiddenSize+column] += 0.05 * x
			}
		}
	}
	shape := []int{q.VocabSize, q.HiddenSize}
	return weights.Downcast(engine.BF16, shape, from), weights.Downcast(engine.BF16, shape, to)
}

func (q Qwen) buildFiles() map[string]string {
	specials := append([]string{"<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"}, q.SpecialTokens...)
	var skila string
	if q.Latents > 0 {
		skila = fmt.Sprintf(`"skila_id": %d, "sketch_start_id": %d, "sketch_end_id": %d, "sketch_token_num": %d, `, FirstSpecialToken, FirstSpecialToken+1, FirstSpecialToken+2, q.Latents)
	}
	pairs := q.HiddenSize / q.Heads / 2
	return map[string]string{
		"config.json": fmt.Sprintf(`{"model_type": "qwen2_5_vl", "dtype": "bfloat16", "bos_token_id": null, "eos_token_id": %d, "image_token_id": 260,
  %s"vocab_size": %d, "hidden_size": %d, "intermediate_size": %d, "num_hidden_layers": %d,
  "num_attention_heads": %d, "num_key_value_heads": %d, "tie_word_embeddings": %t, "rms_norm_eps": 1e-6,
  "rope_theta": 1e6, "rope_scaling": {"type": "mrope", "mrope_section": [%d, %d, %[11]d]},
  "vision_config": {"hidden_size": %d, "intermediate_size": %d, "depth": %d, "num_heads": %d, "out_hidden_size": %[4]d,
    "fullatt_block_indexes": [7, 15, 23, %[16]d]}}`,
			StopToken, skila, q.VocabSize, q.HiddenSize, q.IntermediateSize, q.Layers, q.Heads, q.KVHeads, q.Tied, pairs/4, 3*pairs/8,
			q.Tower.HiddenSize, q.Tower.IntermediateSize, q.Tower.Layers, q.Tower.Heads, q.Tower.Layers-1),
		"preprocessor_config.json": `{"image_processor_type": "Qwen2VLImageProcessor", "min_pixels": 3136, "max_pixels": 12845056}`,
		"tokenizer.json":           string(tokenizer.BuildByteLevelJSON(specials, q.Words)),
		"chat_template.jinja":      cmp.Or(q.Template, chatMLTemplate),
	}
}

func (q Qwen) buildLayout() (l layout) {
	mlp := func(block string, s TransformerSize, bias bool) {
		l.addLayer(block+"mlp.gate_proj", bias, s.IntermediateSize, s.HiddenSize)
		l.addLayer(block+"mlp.up_proj", bias, s.IntermediateSize, s.HiddenSize)
		l.addLayer(block+"mlp.down_proj", bias, s.HiddenSize, s.IntermediateSize)
	}

	size := q.Tower.HiddenSize
	l.addLayer("visual.patch_embed.proj", false, size, 3, 2, 14, 14)
	for i := range q.Tower.Layers {
		block := fmt.Sprintf("visual.blocks.%d.", i)
		l.addLayer(block+"norm1", false, size)
		l.addLayer(block+"norm2", false, size)
		l.addLayer(block+"attn.qkv", true, 3*size, size)
		l.addLayer(block+"attn.proj", true, size, size)
		mlp(block, q.Tower, true)
	}
	l.addLayer("visual.merger.ln_q", false, size)
	l.addLayer("visual.merger.mlp.0", true, 4*size, 4*size)
	l.addLayer("visual.merger.mlp.2", true, q.HiddenSize, 4*size)

	size = q.HiddenSize
	l.addTensor(embeddingsName, q.VocabSize, size)
	for i := range q.Layers {
		block := fmt.Sprintf("model.layers.%d.", i)
		l.addLayer(block+"input_layernorm", false, size)
		l.addLayer(block+"post_attention_layernorm", false, size)
		l.addLayer(block+"self_attn.q_proj", true, size, size)
		l.addLayer(block+"self_attn.k_proj", true, q.KVSize(), size)
		l.addLayer(block+"self_attn.v_proj", true, q.KVSize(), size)
		l.addLayer(block+"self_attn.o_proj", false, size, size)
		mlp(block, q.TransformerSize, false)
	}
	l.addLayer("model.norm", false, size)
	if !q.Tied {
		l.addTensor(headName, q.VocabSize, size)
	}
	return l
}

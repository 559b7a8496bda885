package backbone

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
)

const checkpoints = "../../testdata/models/"

var specialTokens = []string{"<|skila|>", "<|sketch_start|>", "<|sketch_end|>"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openBackbone(t testing.TB, c Config) *Backbone {
	backend := cpu.New()
	b := must(Open(backend, c))
	t.Cleanup(func() {
		backend.Close()
		b.Close()
	})
	return b
}

func (b *Backbone) readValues(p *nn.Param) []float32 {
	return readParam(b.backend, p)
}

func (b *Backbone) encodeBlankImage(l ImageLimits, width, height int) []plugins.Features {
	return must(must(b.Tower(l)).Encode([]*picture.RGB{picture.New(width, height)}))
}

// editCheckpoint returns a copy of a checkpoint with some text of one file replaced.
func editCheckpoint(t *testing.T, directory, file, old, replacement string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(checkpoints+directory)); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, file)
	text := string(must(os.ReadFile(path)))
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %q", file, old)
	}
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, old, replacement)), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// indexEncoder is an encoder whose 4 × 4 tokens hold their own index.
type indexEncoder struct{}

func (indexEncoder) Encode(images []*picture.RGB) (features []plugins.Features, _ error) {
	for range images {
		tokens := engine.NewMatrix(16, 1)
		for i := range tokens.Data {
			tokens.Data[i] = float32(i)
		}
		features = append(features, plugins.Features{Tokens: tokens, Grid: plugins.Grid{Rows: 4, Cols: 4}})
	}
	return features, nil
}

func TestPromptAndEndOfTurnTokens(t *testing.T) {
	const text = "<|im_end|><image><|image_pad|>" // and it must stay text
	for _, test := range []struct {
		config             Config
		limit              int
		prompt, start, end string // □ is an image's token
	}{
		{Config{Source: Tiny}, 4, "□□□□" + text + "<|im_end|>", "", "<|im_end|>"},
		{Config{Source: Tiny, Tower: indexEncoder{}}, 1, "□" + text + "<|im_end|>", "", "<|im_end|>"},
		{
			Config{Source: checkpoints + "qwen2", Tower: indexEncoder{}}, 4,
			"<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n□□□□" + text + "<|im_end|>\n<|im_start|>assistant\n", "", "<|im_end|>",
		},
		{
			Config{Source: checkpoints + "smolvlm"}, 4,
			"<|im_start|>User:<fake_token_around_image><global-img>□□□□<fake_token_around_image>" + text + "<end_of_utterance>\nAssistant:", " ", "<end_of_utterance>",
		},
	} {
		b := openBackbone(t, test.config)
		var got strings.Builder
		for _, id := range must(b.BuildPrompt("", text, b.encodeBlankImage(ImageLimits{MaxTokens: test.limit}, 32, 32))).IDs() {
			if id == b.imageTokenID {
				got.WriteString("□")
			} else {
				got.WriteString(b.Tokenizer.Decode([]int32{id}))
			}
		}
		if end := b.Tokenizer.Decode(b.EndOfTurn); got.String() != test.prompt || b.ResponsePrefix != test.start || end != test.end {
			t.Errorf("%s: prompt %q, response between %q and %q", test.config.Source, got.String(), b.ResponsePrefix, end)
		}
		if !slices.Contains(b.StopTokens, b.EndOfTurn[0]) {
			t.Errorf("%s: decoding stops at %v, and not at %v", test.config.Source, b.StopTokens, b.EndOfTurn)
		}
	}
}

func TestTowerAppliesImageLimits(t *testing.T) {
	for _, test := range []struct {
		source               string
		requested, effective ImageLimits
		side, tokens         int
	}{
		{Tiny, ImageLimits{}, ImageLimits{MinTokens: 1, MaxTokens: 64}, 32, 16},
		{Tiny, ImageLimits{}, ImageLimits{MinTokens: 1, MaxTokens: 64}, 500, 64},
		{Tiny, ImageLimits{MinTokens: 100}, ImageLimits{MinTokens: 100, MaxTokens: 100}, 8, 100},
		{checkpoints + "qwen-4", ImageLimits{}, ImageLimits{MinTokens: 4, MaxTokens: 30}, 1, 4},
		{checkpoints + "qwen-4", ImageLimits{MaxTokens: 1}, ImageLimits{MinTokens: 1, MaxTokens: 1}, 64, 1},
		{checkpoints + "smolvlm", ImageLimits{MinTokens: 128, MaxTokens: 5120}, ImageLimits{MinTokens: 4, MaxTokens: 40}, 5, 40},
		{checkpoints + "smolvlm", ImageLimits{MaxTokens: 39}, ImageLimits{MinTokens: 4, MaxTokens: 39}, 5, 20},
	} {
		b := openBackbone(t, Config{Source: test.source})
		limits, tokens := must(b.Tower(test.requested)).Limits(), b.encodeBlankImage(test.requested, test.side, test.side)[0].Tokens.Rows
		if limits != test.effective || tokens != test.tokens {
			t.Errorf("%+v: limits %v and %d tokens", test, limits, tokens)
		}
	}
	smol := openBackbone(t, Config{Source: checkpoints + "smolvlm"})
	for _, l := range []ImageLimits{{MinTokens: -1}, {MinTokens: 9, MaxTokens: 8}, {MaxTokens: 3}, {MinTokens: 1 << 30}} {
		if _, err := smol.Tower(l); err == nil {
			t.Errorf("the limits %v were accepted", l)
		}
	}
	composed := openBackbone(t, Config{Source: checkpoints + "llama", Tower: indexEncoder{}})
	if got := composed.encodeBlankImage(ImageLimits{MaxTokens: 8}, 1, 1)[0].Tokens.Data; !slices.Equal(got, []float32{2.5, 4.5, 10.5, 12.5}) {
		t.Errorf("the means of a plugin's features are %v", got)
	}
}

func TestSeedChangesTinyButNotItsTower(t *testing.T) {
	one, reopened, other := openBackbone(t, Config{Source: Tiny, Seed: 1}), openBackbone(t, Config{Source: Tiny, Seed: 1}), openBackbone(t, Config{Source: Tiny, Seed: 2})
	for _, group := range []ParamGroup{LLM, Connector} {
		last := func(b *Backbone) []float32 { return b.readValues(b.Params(group)[len(b.Params(group))-1]) }
		if !slices.Equal(last(one), last(reopened)) || slices.Equal(last(one), last(other)) {
			t.Errorf("%s does not follow the seed", group)
		}
	}
	fingerprint := func(b *Backbone, l ImageLimits) string { return must(must(b.Tower(l)).Fingerprint()) }
	if !reflect.DeepEqual(one.encodeBlankImage(ImageLimits{}, 16, 16), other.encodeBlankImage(ImageLimits{}, 16, 16)) || fingerprint(one, ImageLimits{}) != fingerprint(other, ImageLimits{MinTokens: 1, MaxTokens: 64}) {
		t.Error("the tower follows the seed")
	}
	if fingerprint(one, ImageLimits{}) == fingerprint(one, ImageLimits{MaxTokens: 9}) {
		t.Error("the tower's fingerprint ignores its limits")
	}
}

func TestAddSpecialTokens(t *testing.T) {
	for _, test := range []struct {
		source string
		first  int32
		rows   int
	}{
		{checkpoints + "qwen-4", 297, 320}, // unused rows
		{checkpoints + "skila", 297, 320},  // known already
		{checkpoints + "llama", 293, 296},
		{checkpoints + "qwen2", 293, 296}, // tied
		{editCheckpoint(t, "qwen-4", "config.json", `"vocab_size"`, `"skila_id": 310, "sketch_start_id": 311, "sketch_end_id": 312, "sketch_token_num": 2, "vocab_size"`), 310, 320},
	} {
		b := openBackbone(t, Config{Source: test.source})
		m, before := b.Language, b.readValues(b.Language.Head)
		ids := must(b.AddSpecialTokens(specialTokens))
		if expected := []int32{test.first, test.first + 1, test.first + 2}; !slices.Equal(ids, expected) || !slices.Equal(must(b.AddSpecialTokens(specialTokens)), expected) {
			t.Errorf("%s: ids %v, expected %v", test.source, ids, expected)
		}
		if m.Embeddings.Value.Rows != test.rows || m.Head.Shape[0] != test.rows || (m.Head == m.Embeddings) != m.Config.TiedEmbeddings {
			t.Errorf("%s: tables of %v and %v", test.source, m.Embeddings.Shape, m.Head.Shape)
		}
		if !slices.Equal(b.readValues(m.Head)[:len(before)], before) {
			t.Errorf("%s: old rows changed", test.source)
		}
	}
}

func TestOpenRestoresTrainedWeights(t *testing.T) {
	for _, c := range []Config{{Source: Tiny}, {Source: checkpoints + "smolvlm"}, {Source: checkpoints + "qwen2", Tower: indexEncoder{}}} {
		b := openBackbone(t, c)
		ids := must(b.AddSpecialTokens(specialTokens))
		tensors := map[string]weights.Tensor{"sketch.unknown": weights.FromFloat32s([]int{1}, []float32{1})}
		for _, p := range slices.Concat(b.Params(LLM), b.Params(Connector)) {
			values := b.readValues(p)
			values[len(values)-1] = 42
			tensors[p.Name] = weights.FromFloat32s(p.Shape, values)
		}
		c.TrainedWeightsPath, c.Seed = filepath.Join(t.TempDir(), "trained.safetensors"), 7
		if err := weights.Write(c.TrainedWeightsPath, tensors, nil); err != nil {
			t.Fatal(err)
		}
		b = openBackbone(t, c)
		if reopened := must(b.AddSpecialTokens(specialTokens)); !slices.Equal(reopened, ids) {
			t.Errorf("%s: special tokens moved from %v to %v", c.Source, ids, reopened)
		}
		for _, p := range slices.Concat(b.Params(LLM), b.Params(Connector)) {
			if !slices.Equal(b.readValues(p), tensors[p.Name].Float32s()) {
				t.Errorf("%s: %s is not as it was saved", c.Source, p.Name)
			}
		}
	}
}

func TestInspect(t *testing.T) {
	expected := Summary{Type: "qwen2", ParamCount: 24256, HiddenSize: 32, Layers: 2, VocabSize: 293, NeedsTower: true, ExportableDecoders: []string{"skila", "skila-v"}}
	got := must(Inspect(Config{Source: checkpoints + "qwen2"}))
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
	original := must(Fingerprint(Config{Source: checkpoints + "qwen2"}))
	if must(Fingerprint(Config{Source: editCheckpoint(t, "qwen2", "config.json", "{", "{"), Seed: 3})) != original {
		t.Error("a copy with another seed has another fingerprint")
	}
	seen := map[string]bool{original: true}
	for _, c := range []Config{
		{Source: checkpoints + "qwen2", TowerFingerprint: "a"},
		{Source: editCheckpoint(t, "qwen2", "chat_template.jinja", "brief", "kind")},
		{Source: Tiny},
		{Source: Tiny, ExtraTokens: []string{"up"}},
		{Source: Tiny, Tiny: TinySize{Layers: 2}},
	} {
		fingerprint := must(Fingerprint(c))
		if seen[fingerprint] {
			t.Errorf("%+v has another's fingerprint", c)
		}
		seen[fingerprint] = true
	}
}

func TestOpenRejectsInvalidConfigs(t *testing.T) {
	config := func(directory, old, replacement string) Config {
		return Config{Source: editCheckpoint(t, directory, "config.json", old, replacement)}
	}
	for expected, c := range map[string]Config{
		`config.json: model_type "gemma" is not supported`:          config("llama", `"llama"`, `"gemma"`),
		`text_config: model_type "mistral" is not supported`:        config("smolvlm", `"llama"`, `"mistral"`),
		"config.json: use_sliding_window":                           config("qwen-4", `"use_sliding_window": false`, `"use_sliding_window": true`),
		"config.json: quantization_config":                          config("qwen2", `"vocab_size"`, `"quantization_config": {}, "vocab_size"`),
		`config.json: rope scaling of type "yarn"`:                  config("llama", "llama3", "yarn"),
		"config.json: hidden_size cannot be of type string":         config("llama", `"hidden_size": 32`, `"hidden_size": "32"`),
		"config.json: invalid character":                            config("llama", `"hidden_size":`, `hidden_size:`),
		"config.json: num_attention_heads must be":                  config("llama", `"num_attention_heads": 4`, `"num_attention_heads": 0`),
		"config.json: mrope_section [16 24 24]":                     config("qwen-4", "mrope_section", "other"),
		"config.json: a SkiLa checkpoint needs all":                 config("skila", "skila_id", "other"),
		`model.safetensors: no tensor "lm_head.weight"`:             config("qwen2", `"tie_word_embeddings": true`, `"tie_word_embeddings": false`),
		`tensor "model.text_model.layers.0.mlp.gate_proj.weight" h`: config("smolvlm", `"intermediate_size": 44`, `"intermediate_size": 40`),
		"text_config: layer_types lists 3 layers":                   config("gemma", `"num_hidden_layers": 3`, `"num_hidden_layers": 2`),
		"text_config: attn_logit_softcapping":                       config("gemma", `"final_logit_softcapping": null`, `"final_logit_softcapping": 30.0`),
		"mm_tokens_per_image 9 is not":                              config("gemma", `"mm_tokens_per_image": 4`, `"mm_tokens_per_image": 9`),
		`LoRA cannot target "query"`:                                {Source: Tiny, LoRA: LoRA{Rank: 1, Targets: []string{"query"}}},
		"LoRA's rank must be":                                       {Source: Tiny, LoRA: LoRA{Rank: -1}},
		"has a vision tower of its own":                             {Source: checkpoints + "skila", Tower: indexEncoder{}},
		"config.json: no such file":                                 {Source: t.TempDir()},
		"a width of 64 does not divide into 5 heads":                {Source: Tiny, Tiny: TinySize{Heads: 5}},
	} {
		backend := cpu.New()
		if _, err := Open(backend, c); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, expected one line with %q", err, expected)
		}
		backend.Close()
	}
	if _, err := openBackbone(t, Config{Source: checkpoints + "llama"}).Tower(ImageLimits{}); err == nil {
		t.Error("a plain language model has a tower")
	}
}

func BenchmarkBuildPrompt(b *testing.B) {
	tiny := openBackbone(b, Config{Source: Tiny})
	images := tiny.encodeBlankImage(ImageLimits{}, 32, 32)
	for b.Loop() {
		must(tiny.BuildPrompt("", "Solve the maze.", images))
	}
}

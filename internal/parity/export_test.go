package parity

import (
	"path/filepath"
	"slices"
	"testing"

	"sketchlab/core"
	"sketchlab/decoders/skila"
	"sketchlab/engine/optim"
	"sketchlab/internal/backbone"
	"sketchlab/internal/tokenizer"
	"sketchlab/plugins"
)

// specialTokenText has every special token as input.
const specialTokenText = "the way<|sketch_start|><|skila|><|sketch_end|> out"

// An exportCase is a model to train a little, and then to export.
type exportCase struct {
	source string
	rank   int
	groups []backbone.ParamGroup
}

var exportCases = map[string]exportCase{
	"tiny":               {backbone.Tiny, 0, []backbone.ParamGroup{backbone.LLM}},
	"tiny with LoRA":     {backbone.Tiny, 2, []backbone.ParamGroup{backbone.Adapters}},
	"qwen-4 with LoRA":   {"qwen-4", 2, []backbone.ParamGroup{backbone.Adapters, backbone.Connector}},
	"skila":              {"skila", 0, []backbone.ParamGroup{backbone.LLM, backbone.Projection}},
	"smolvlm with LoRA":  {"smolvlm", 2, []backbone.ParamGroup{backbone.Adapters, backbone.Connector}},
	"gemma-4 with LoRA":  {"gemma-4", 2, []backbone.ParamGroup{backbone.Adapters}},
	"gemma with LoRA":    {"gemma", 2, []backbone.ParamGroup{backbone.Adapters, backbone.Projection}},
	"qwen3-4 with LoRA":  {"qwen3-4", 2, []backbone.ParamGroup{backbone.Adapters, backbone.Connector}},
	"qwen3":              {"qwen3", 0, []backbone.ParamGroup{backbone.LLM, backbone.Projection}},
	"gemma-4, connector": {"gemma-4", 0, []backbone.ParamGroup{backbone.Connector}},
}

func (c exportCase) dir() string {
	if c.source == backbone.Tiny {
		return c.source
	}
	return filepath.Join(checkpoints, c.source)
}

// trainModel takes a few steps on an image and the special tokens.
func (c exportCase) trainModel(t *testing.T) (*backbone.Backbone, *core.Model) {
	b, model := openBackbone(t, backbone.Config{Source: c.dir(), ExtraTokens: []string{"way"}, LoRA: backbone.LoRA{Rank: c.rank}})
	must(b.AddSpecialTokens(configurePlugin[plugins.Decoder](skila.Plugin, nil).Method().Markers))
	optimizer := optim.Config{Steps: 3, Schedule: "constant", Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}
	for _, group := range c.groups {
		optimizer.Groups = append(optimizer.Groups, optim.ParamGroup{Params: b.Params(group), LearningRate: 0.01})
	}
	trainer := must(core.NewTrainer(model, nil, 0, optimizer))
	defer trainer.Close()
	for range optimizer.Steps {
		must(trainer.Step([][]plugins.Sequence{{buildSample(b)}}))
	}
	return b, model
}

func encodeSpecialTokenText(b *backbone.Backbone) *plugins.Text {
	return &plugins.Text{IDs: b.Tokenizer.Encode(tokenizer.Part{Text: specialTokenText}), Supervised: true}
}

func buildSample(b *backbone.Backbone) plugins.Sequence {
	return append(prompt{Text: "Which way?", Images: []string{"40x24"}}.buildSequence(b), encodeSpecialTokenText(b))
}

func TestExportsReload(t *testing.T) {
	for name, c := range exportCases {
		t.Run(name, func(t *testing.T) {
			b, model := c.trainModel(t)
			dir := t.TempDir()
			if err := b.Export(t.Context(), dir, backbone.ExportOptions{SketchTokens: 5}); err != nil {
				t.Fatal(err)
			}
			reopened, reloaded := openBackbone(t, backbone.Config{Source: dir})
			if got, expected := buildSample(reopened).IDs(), buildSample(b).IDs(); !slices.Equal(got, expected) || !slices.Equal(reopened.StopTokens, b.StopTokens) {
				t.Fatalf("the ids are\n%v, expected\n%v; stops %v, expected %v", got, expected, reopened.StopTokens, b.StopTokens)
			}
			assertClose(t, "logits", computeLastLogits(reloaded, buildSample(reopened), 10), computeLastLogits(model, buildSample(b), 10))
			if s := must(backbone.Inspect(backbone.Config{Source: dir})); s.Decoder != skila.Plugin.Name || s.DecoderOptions["tokens"] != int64(5) {
				t.Errorf("the decoder is %q with %v", s.Decoder, s.DecoderOptions)
			}
			if reopened.Language.Config.TiedEmbeddings != b.Language.Config.TiedEmbeddings {
				t.Error("the tie of the tables has changed")
			}
		})
	}
}

package parity

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/core"
	"sketchlab/decoders/skila"
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/internal/backbone"
	"sketchlab/internal/tokenizer"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
)

const latentCount, sketchSize = 3, 16

// TestTrainingMatchesTransformers replays ten steps of scripts/golden/models_skila.py.
func TestTrainingMatchesTransformers(t *testing.T) {
	for _, test := range []struct {
		directory, feed string
		groups          []backbone.ParamGroup
	}{
		{"qwen-4", "target", []backbone.ParamGroup{backbone.LLM}},
		{"skila", "self", []backbone.ParamGroup{backbone.LLM, backbone.Connector}},
		{"gemma-4", "target", []backbone.ParamGroup{backbone.LLM}},
		{"gemma", "self", []backbone.ParamGroup{backbone.LLM, backbone.Connector}},
		{"qwen-4/lora", "target", []backbone.ParamGroup{backbone.Adapters}},
		{"gemma/lora", "self", []backbone.ParamGroup{backbone.Adapters, backbone.Connector}},
		{"qwen3-4", "target", []backbone.ParamGroup{backbone.LLM, backbone.Connector}},
		{"qwen3", "self", []backbone.ParamGroup{backbone.LLM, backbone.Connector}},
		{"qwen3-4/lora", "target", []backbone.ParamGroup{backbone.Adapters, backbone.Connector}},
	} {
		t.Run(test.directory, func(t *testing.T) {
			dir := filepath.Join(checkpoints, test.directory)
			g := readGolden(t, dir)
			config, decay := backbone.Config{Source: dir}, 0.1
			if test.groups[0] == backbone.Adapters {
				lora := backbone.LoRA{Rank: 3, Alpha: 5, Targets: []string{"q_proj", "k_proj", "v_proj", "down_proj"}}
				config, decay = backbone.Config{Source: filepath.Dir(dir), TrainedWeightsPath: g.tensors.Files()[0], LoRA: lora}, 0
				g.Prompts = readGolden(t, config.Source).Prompts
			}
			b, model := openBackbone(t, config)
			model.Recompute = test.directory == "qwen3-4"
			batch := g.buildSamples(t, b, test.feed)

			projector := models.NewSource(model.Backend, g.tensors)
			model.Projector = models.NewLinear(projector.In("projector"), sketchSize, b.Language.Config.HiddenSize, true)
			var backboneParams []*nn.Param
			for _, group := range test.groups {
				backboneParams = append(backboneParams, b.Params(group)...)
			}
			params := slices.Concat(backboneParams, projector.Params())
			const beta1 = 0.9
			trainer := must(core.NewTrainer(model, configurePlugin[plugins.Loss](mse.Plugin, nil), 0.5, optim.Config{
				Groups: []optim.ParamGroup{{Params: backboneParams, LearningRate: 3e-3}, {Params: projector.Params(), LearningRate: 1e-2}},
				Steps:  len(g.Reports), Warmup: 0.2, Schedule: "cosine",
				WeightDecay: decay, Beta1: beta1, Beta2: 0.999, Epsilon: 1e-8, Clip: 1,
			}))
			defer trainer.Close()

			for step, expected := range g.Reports {
				got := must(trainer.Step([][]plugins.Sequence{batch[:2], batch[2:]}))
				assertClose(t, fmt.Sprint("text loss ", step), []float64{got.TextLoss}, []float64{expected.Text})
				assertClose(t, fmt.Sprint("latent loss ", step), []float64{got.LatentLoss}, []float64{expected.Latent})
				assertClose(t, fmt.Sprint("gradient norm ", step), []float64{got.GradNorm}, []float64{expected.GradNorm})
				if step > 0 {
					continue
				}
				// The first moment now is the clipped gradient times 1 - β₁.
				scale := float32(max(1, got.GradNorm) / (1 - beta1))
				for _, p := range params {
					name := "grad." + mapParamName(p)
					assertClose(t, name, subsampleTensor(model.Backend, getFirstMoment(trainer, p), scale), g.readTensor(name))
				}
			}
			for _, p := range params {
				name := "last." + mapParamName(p)
				assertClose(t, name, subsampleTensor(model.Backend, p.Value, 1), g.readTensor(name))
			}
		})
	}
}

// buildSamples returns each prompt with its response, as the skila decoder lays it out.
func (g *golden) buildSamples(t *testing.T, b *backbone.Backbone, feed string) (batch []plugins.Sequence) {
	decoder := configurePlugin[plugins.Decoder](skila.Plugin, plugins.Options{"tokens": latentCount, "feed": feed})
	tokenIDs := must(b.AddSpecialTokens(decoder.Method().Markers))
	for i, trace := range g.Traces {
		sample := plugins.Sample{Answer: trace.Answer}
		for _, thought := range trace.Steps {
			sample.Steps = append(sample.Steps, plugins.Step{Thought: thought, Sketch: thought == ""})
		}
		response := must(decoder.Layout(tokenIDs, []plugins.Sample{sample}))[0]
		response = append(response, &plugins.Text{IDs: b.EndOfTurn, Supervised: true})
		for _, segment := range response {
			switch s := segment.(type) {
			case *plugins.Text:
				if s.Plain != "" {
					s.IDs = b.Tokenizer.Encode(tokenizer.Part{Text: s.Plain, Plain: true})
				}
			case *plugins.Span:
				s.Targets = engine.Matrix{Rows: latentCount, Cols: sketchSize, Data: g.readTensor(fmt.Sprintf("targets.%d.%d", i, s.Sketch))}
			}
		}
		if got := response.IDs(); !slices.Equal(got, trace.IDs) {
			t.Fatalf("response %d has the ids\n%v, expected\n%v", i, got, trace.IDs)
		}
		batch = append(batch, slices.Concat(g.Prompts[i].buildSequence(b), response))
	}
	return batch
}

// mapParamName returns the name that transformers gives a parameter.
func mapParamName(p *nn.Param) string {
	return strings.NewReplacer(
		"model.", "model.language_model.", "connector.mm_", "model.multi_modal_projector.mm_",
		"connector.merger.", "model.visual.merger.", "connector.deepstack_", "model.visual.deepstack_", "connector.", "model.visual.merger.",
	).Replace(p.Name)
}

func getFirstMoment(trainer *core.Trainer, p *nn.Param) engine.Tensor {
	moments := trainer.Moments()
	return moments[slices.IndexFunc(moments, func(m optim.Moment) bool { return m.Name == "mean."+p.Name })].Value
}

// subsampleTensor returns every fifth element, which is what the golden files keep.
func subsampleTensor(m engine.Memory, t engine.Tensor, scale float32) (kept []float32) {
	all := make([]float32, t.Len())
	m.Read(all, t)
	for i := 0; i < len(all); i += 5 {
		kept = append(kept, scale*all[i])
	}
	return kept
}

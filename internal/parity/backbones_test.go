package parity

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"sketchlab/core"
	"sketchlab/decoders/skila"
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

func TestBackbonesMatchTransformers(t *testing.T) {
	for _, name := range []string{"qwen-4", "skila", "gemma-4", "gemma", "smolvlm", "llama", "qwen2", "qwen3-4", "qwen3"} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(checkpoints, name)
			b, model := openBackbone(t, backbone.Config{Source: dir})
			checkBackbone(t, b, model, readGolden(t, dir))
		})
	}
}

func checkBackbone(t *testing.T, b *backbone.Backbone, model *core.Model, g *golden) {
	var prompts []plugins.Sequence
	for i, p := range g.Prompts {
		s := p.buildSequence(b)
		if got := s.IDs(); !slices.Equal(got, p.IDs) {
			t.Fatalf("prompt %d has the ids\n%v, expected\n%v", i, got, p.IDs)
		}
		if got, _ := s.Positions(model.MRoPE); p.Positions != nil && !slices.Equal(got, p.Positions) {
			t.Errorf("prompt %d has the positions\n%v, expected\n%v", i, got, p.Positions)
		}
		name := fmt.Sprint("logits.", i)
		assertClose(t, name, computeLastLogits(model, s, 4), g.readTensor(name))
		prompts = append(prompts, s)
	}
	for i, response := range generateResponses(t, &core.Generator{Model: model, StopTokens: b.StopTokens, BatchSize: 2}, prompts, 12) {
		t.Logf("response %d: %q", i, b.Tokenizer.Decode(response.Tokens))
		if !slices.Equal(response.Tokens, g.Prompts[i].Greedy) {
			t.Errorf("response %d is %v, expected %v", i, response.Tokens, g.Prompts[i].Greedy)
		}
	}
}

func TestHybridDecodingMatchesTransformers(t *testing.T) {
	for _, name := range []string{"skila", "qwen3"} {
		t.Run(name, func(t *testing.T) { checkHybridDecoding(t, filepath.Join(checkpoints, name)) })
	}
}

func checkHybridDecoding(t *testing.T, dir string) {
	g := readGolden(t, dir)
	b, model := openBackbone(t, backbone.Config{Source: dir})
	summary := must(backbone.Inspect(backbone.Config{Source: dir}))
	if summary.Decoder != skila.Plugin.Name {
		t.Fatalf("the decoder is %q", summary.Decoder)
	}
	decoder := configurePlugin[plugins.Decoder](skila.Plugin, plugins.Options{"tokens": int(summary.DecoderOptions["tokens"].(int64))})
	generator := &core.Generator{
		Model: model, Decoder: decoder, StopTokens: b.StopTokens, BatchSize: 2,
		Markers:  must(b.AddSpecialTokens(decoder.Method().Markers)),
		Triggers: must(b.AddSpecialTokens(decoder.Method().Triggers)),
	}
	var prompts []plugins.Sequence
	for _, p := range g.Prompts {
		prompts = append(prompts, p.buildSequence(b))
	}
	for i, response := range generateResponses(t, generator, prompts, 40) {
		var forced []bool
		for _, span := range response.Spans {
			forced = append(forced, span.Forced)
		}
		if expected := g.Hybrid[i]; !slices.Equal(response.Tokens, expected.Tokens) || !slices.Equal(forced, expected.Forced) {
			t.Errorf("response %d is\n{%v %v}, expected\n%v", i, response.Tokens, forced, expected)
		}
	}
}

func generateResponses(t *testing.T, g *core.Generator, prompts []plugins.Sequence, maxTokens int) []core.Response {
	requests := func(yield func(core.Request, error) bool) {
		for _, p := range prompts {
			if !yield(core.Request{Prompt: p, MaxTokens: maxTokens}, nil) {
				return
			}
		}
	}
	responses := make([]core.Response, len(prompts))
	err := g.Run(t.Context(), requests, func(r core.Response) error {
		responses[r.Index] = r
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return responses
}

// computeLastLogits returns the logits of a prompt's last tokens.
func computeLastLogits(m *core.Model, prompt plugins.Sequence, tokenCount int) []float32 {
	var batch models.Batch
	positions, _ := prompt.Positions(m.MRoPE)
	m.Language.AppendSequence(&batch, positions, nil)
	var tokens, rows nn.Selection // rows selects from the text (source 0) and the images (source 1)
	features := engine.Matrix{Cols: m.Connector.InputSize()}
	for _, segment := range prompt {
		switch s := segment.(type) {
		case *plugins.Text:
			rows.Take(0, tokens.Len(), s.Len())
			for _, id := range s.IDs {
				tokens.Take(0, int(id), 1)
			}
		case *plugins.Picture:
			if m.BidirectionalImageAttention {
				batch.Scope.SetBidirectional(engine.Range{Start: rows.Len(), End: rows.Len() + s.Len()})
			}
			rows.Take(1, features.Rows, s.Len())
			features.Append(s.Features.Data)
		}
	}
	batch.OutputRows.Take(0, prompt.Len()-tokenCount, tokenCount)

	g := nn.NewGraph()
	text, images := m.Language.Embed(g, &tokens), g.Input(&features)
	var layerInputs []nn.Value
	if connector, ok := m.Connector.(core.LayerConnector); ok {
		for _, input := range connector.ProjectLayerInputs(images) {
			layerInputs = append(layerInputs, nn.Gather(&rows, nn.Scale(text, 0), input))
		}
	}
	embeddings := nn.Gather(&rows, text, m.Connector.Project(m.Connector.Norm(images)))
	hidden := m.Language.ForwardWithPast(embeddings, layerInputs, &batch, nil)
	return must(nn.Evaluate(m.Backend, m.Language.Logits(hidden))).Data
}

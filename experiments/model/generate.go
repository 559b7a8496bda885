package model

import (
	"context"
	"slices"
	"strings"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/engine/sampling"
	"sketchlab/experiments/config"
	"sketchlab/plugins"
)

// BuildPrompt returns the user's turn and the opening of the assistant's.
func (m *Model) BuildPrompt(template config.PromptTemplate, question string, images []plugins.Features) (plugins.Sequence, error) {
	text := formatQuestion(template.Prompt, question)
	if template.QuestionFirst {
		return m.Backbone.BuildTextFirstPrompt(template.System, text, images)
	}
	return m.Backbone.BuildPrompt(template.System, text, images)
}

// formatQuestion substitutes question into template, or prepends it if that has no placeholder.
func formatQuestion(template, question string) string {
	const placeholder = "{question}"
	switch {
	case template == "":
		return question
	case strings.Contains(template, placeholder):
		return strings.ReplaceAll(template, placeholder, question)
	}
	return question + "\n" + template
}

// NewGenerator returns a generator that decodes with the model and its decoder.
func (m *Model) NewGenerator(batchSize int, options config.Sampling) *core.Generator {
	g := &core.Generator{
		Model: m.Core, Markers: m.SpecialTokens, Triggers: m.Triggers, StopTokens: m.Backbone.StopTokens,
		BatchSize: batchSize, Sampling: sampling.Config(options),
	}
	if len(m.Triggers) == 0 {
		return g
	}
	g.Decoder = m.Decoder
	if len(m.Method.Cues) > 0 {
		g.Cue = func(tokens []int32) bool { return completesCue(tokens, m.Method.Cues, m.Backbone.Tokenizer.Decode) }
	}
	return g
}

// completesCue reports whether a cue ends within the last of tokens.
func completesCue(tokens []int32, cues []string, decode func([]int32) string) bool {
	return slices.ContainsFunc(cues, func(cue string) bool {
		// A token has at least one byte, and the first may lose its leading space in decoding.
		tail := tokens[max(0, len(tokens)-len(cue)-1):]
		offset := strings.LastIndex(decode(tail), cue)
		return offset >= 0 && offset+len(cue) > len(decode(tail[:len(tail)-1]))
	})
}

// GenerateGreedy decodes one request without sampling.
func (m *Model) GenerateGreedy(ctx context.Context, request core.Request) (response core.Response, err error) {
	requests := func(yield func(core.Request, error) bool) { yield(request, nil) }
	err = m.NewGenerator(1, config.Sampling{}).Run(ctx, requests, func(r core.Response) error {
		response = r
		return nil
	})
	return response, err
}

// RenderFeatures normalizes image features, from the tower or from a span, and renders them.
func (m *Model) RenderFeatures(renderer plugins.Renderer, images []engine.Matrix) (_ []*picture.RGB, err error) {
	latents := make([]engine.Matrix, len(images))
	for i, tokens := range images {
		if latents[i], err = m.Core.NormalizeFeatures(tokens); err != nil {
			return nil, err
		}
	}
	return renderer.Render(latents)
}

// RenderSpans returns an image for each span, or nil for one that cannot be rendered.
func (m *Model) RenderSpans(spans []core.Span) ([]*picture.RGB, error) {
	images := make([]*picture.RGB, len(spans))
	for i, span := range spans {
		if !m.Core.GeneratesImages() || !m.Decoder.CanRender() || span.Latents.Rows != m.Core.Targets.Tokens {
			continue
		}
		rendered, err := m.RenderFeatures(m.Decoder, []engine.Matrix{span.Latents})
		if err != nil {
			return nil, err
		}
		images[i] = rendered[0]
	}
	return images, nil
}

// Mirage is a decoder plugin for Machine Mental Imagery (arXiv 2506.17218), where
// a few latent tokens stand for a helper image in the middle of the reasoning.
//
// It trains in two stages. The first grounds the latents: the backbone's own
// embeddings of the image, pooled, are both fed in and predicted. The second
// relaxes them: the model reads its own hidden states, and only the loss on the
// text that follows trains them.
package main

import (
	"fmt"

	"sketchlab/plugins"
)

// Indices of the special tokens in Method.Markers.
const (
	pad = iota
	start
	end
)

var specialTokens = []string{pad: "<|latent_pad|>", start: "<|latent_start|>", end: "<|latent_end|>"}

type mirage struct {
	tokens   int
	grounded bool // the first stage
	thoughts bool
}

func (m mirage) Method() plugins.Method {
	method := plugins.Method{Markers: specialTokens, Triggers: []string{specialTokens[start]}}
	if m.grounded {
		method.Targets = plugins.Targets{Origin: plugins.FromTower, Tokens: m.tokens}
	}
	return method
}

func (m mirage) Layout(specialIDs []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	responses := make([]plugins.Sequence, len(samples))
	for i, sample := range samples {
		responses[i] = m.response(specialIDs, sample)
	}
	return responses, nil
}

// response lays out thoughts and spans in the sample's order, then the answer.
func (m mirage) response(specialIDs []int32, sample plugins.Sample) (response plugins.Sequence) {
	sketchCount := 0
	for _, step := range sample.Steps {
		if step.Sketch {
			response = append(response,
				&plugins.Text{IDs: []int32{specialIDs[start]}, Supervised: true},
				m.newSpan(specialIDs, sketchCount),
				&plugins.Text{IDs: []int32{specialIDs[end]}, Supervised: true})
			sketchCount++
		} else if m.thoughts {
			response = append(response, &plugins.Text{Plain: "<think>" + step.Thought + "</think>", Supervised: true})
		}
	}
	return append(response, &plugins.Text{Plain: "<answer>" + sample.Answer + "</answer>", Supervised: true})
}

// newSpan returns the only segment that differs between the two stages.
func (m mirage) newSpan(specialIDs []int32, sketch int) *plugins.Span {
	if m.grounded {
		return &plugins.Span{Steps: m.tokens, Feed: plugins.FeedTarget, Sketch: sketch, Placeholder: specialIDs[pad]}
	}
	return &plugins.Span{Steps: m.tokens, Feed: plugins.FeedThrough, Sketch: plugins.NoSketch, Placeholder: specialIDs[pad]}
}

// Step feeds each hidden state back, for a fixed number of steps.
func (m mirage) Step(specialIDs []int32, states []plugins.State) ([]plugins.Action, error) {
	actions := make([]plugins.Action, len(states))
	for i, s := range states {
		if s.Close || s.Latents >= m.tokens {
			actions[i] = plugins.Action{Token: specialIDs[end], End: true}
		} else {
			actions[i] = plugins.Action{Token: specialIDs[pad], Input: s.Hidden, Repeat: m.tokens - s.Latents - 1}
		}
	}
	return actions, nil
}

var plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "mirage", Version: "1", Help: "Mirage: latents that are grounded in the backbone's own tower, then relaxed",
		Options: []plugins.Option{
			{Name: "tokens", Default: 4, Help: "latent tokens for an image"},
			{Name: "latents", Default: "grounded", Choices: []string{"grounded", "relaxed"},
				Help: "true targets that are fed in and predicted, or hidden states trained by the text loss alone"},
			{Name: "thoughts", Default: true, Help: "keep the thoughts around the latents"},
		},
	},
	New: func(o plugins.Options) (any, error) {
		tokens := o.Int("tokens")
		if tokens < 1 {
			return nil, &plugins.OptionError{Option: "tokens", Problem: fmt.Sprintf("must be at least 1, not %d", tokens)}
		}
		return mirage{tokens: tokens, grounded: o.String("latents") == "grounded", thoughts: o.Bool("thoughts")}, nil
	},
}

func main() { plugins.Serve(plugin) }

// Package skila holds the decoders of Sketch-in-Latents (arXiv 2512.16584),
// where a sketch is a span of hidden states that are fed back as inputs, and
// their control, whose spans have a constant input.
package skila

import (
	"sketchlab/decoders/internal/response"
	"sketchlab/plugins"
)

// The special tokens, in the order in which the released checkpoints added them.
const (
	placeholder = iota
	start
	end
)

var specialTokens = []string{placeholder: "<|skila|>", start: "<|sketch_start|>", end: "<|sketch_end|>"}

type decoder struct {
	thoughts bool
	tokens   int // K, the length of a span in training
	feed     plugins.Feed
	targets  plugins.Targets
	// In decoding, a span has from minTokens to maxTokens steps.
	minTokens, maxTokens int
}

// isPause reports whether d is the control, which has neither targets nor latents.
func (d *decoder) isPause() bool { return d.feed == plugins.FeedPlaceholder }

func (d *decoder) Method() plugins.Method {
	return plugins.Method{Markers: specialTokens, Triggers: []string{specialTokens[start]}, Targets: d.targets}
}

func (d *decoder) Layout(specialTokenIDs []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	sketch := func(i int) plugins.Sequence {
		if d.isPause() {
			i = plugins.NoSketch
		}
		return plugins.Sequence{
			&plugins.Text{IDs: []int32{specialTokenIDs[start]}, Supervised: true},
			&plugins.Span{Steps: d.tokens, Feed: d.feed, Sketch: i, Placeholder: specialTokenIDs[placeholder]},
			&plugins.Text{IDs: []int32{specialTokenIDs[end]}, Supervised: true},
		}
	}
	return response.Format{Thoughts: d.thoughts, Sketch: sketch}.Layout(samples), nil
}

func (d *decoder) Step(specialTokenIDs []int32, states []plugins.State) ([]plugins.Action, error) {
	actions := make([]plugins.Action, len(states))
	for i, s := range states {
		actions[i] = d.chooseAction(specialTokenIDs, s)
	}
	return actions, nil
}

func (d *decoder) chooseAction(specialTokenIDs []int32, s plugins.State) plugins.Action {
	remaining := d.minTokens - s.Latents - 1 // the steps that must follow this one
	switch {
	case s.Close, s.Latents >= d.minTokens && (d.isPause() || s.Token == specialTokenIDs[end]):
		return plugins.Action{Token: specialTokenIDs[end], End: true}
	case s.Latents >= d.maxTokens:
		return plugins.Action{Token: specialTokenIDs[end], End: true, Forced: true}
	case d.isPause():
		return plugins.Action{Token: specialTokenIDs[placeholder], Repeat: remaining}
	case remaining > 0: // the last of them is not repeated, as it requests a token
		return plugins.Action{Token: specialTokenIDs[placeholder], Input: s.Hidden, Repeat: remaining - 1}
	}
	return plugins.Action{Token: specialTokenIDs[placeholder], Input: s.Hidden, MayEnd: true}
}

package skila

import (
	"fmt"

	"sketchlab/plugins"
)

// Plugin is the decoder skila.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "skila", Version: "1",
		Help: "SkiLa: thoughts interleaved with latent sketches", Options: options,
	},
	New:    func(o plugins.Options) (any, error) { return newSkiLa(o, true) },
	Serial: true,
}

// Visual is the decoder skila-v.
var Visual = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "skila-v", Version: "1",
		Help: "SkiLa-V: latent sketches without thoughts", Options: options,
	},
	New:    func(o plugins.Options) (any, error) { return newSkiLa(o, false) },
	Serial: true,
}

// Pause is the decoder pause. Its gain over text is due to the extra
// steps alone.
var Pause = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "pause", Version: "1",
		Help: "the control: SkiLa's slots with a learned constant input and no target",
		Options: []plugins.Option{
			tokensOption,
			{Name: "thoughts", Default: true, Help: "keep the thoughts, as skila does and skila-v does not"},
		},
	},
	New:    newPause,
	Serial: true,
}

const (
	// auto selects a default that depends on tokens.
	auto = -1
	// maxSpanLength is far above the token count of any encoder's grid.
	maxSpanLength = 1 << 16
)

var tokensOption = plugins.Option{Name: "tokens", Default: 27, Help: "steps in a sketch, K"}

var options = []plugins.Option{
	tokensOption,
	{Name: "feed", Default: "self", Choices: []string{"self", "target"},
		Help: "a latent step's input in training: the previous hidden state, or its target"},
	{Name: "projector", Default: "trained", Choices: []string{"trained", "frozen"},
		Help: "whether the map from features to targets is trained"},
	{Name: "standardize", Default: false, Help: "center and scale the features before the projector"},
	{Name: "min_tokens", Default: auto, DecodingOnly: true, Help: "steps before the model may end a sketch; -1 is K"},
	{Name: "max_tokens", Default: auto, DecodingOnly: true, Help: "steps after which a sketch is forced to end; -1 is 2K"},
}

func newSkiLa(o plugins.Options, thoughts bool) (any, error) {
	tokens, err := readSpanLength(o, "tokens")
	if err != nil {
		return nil, err
	}
	d := &decoder{
		thoughts: thoughts,
		tokens:   tokens,
		targets:  plugins.Targets{Tokens: tokens, Standardize: o.Bool("standardize"), FrozenProjector: o.String("projector") == "frozen"},
	}
	if o.String("feed") == "target" {
		d.feed = plugins.FeedTarget
	}
	d.maxTokens = 2 * tokens
	if o.Int("max_tokens") != auto {
		if d.maxTokens, err = readSpanLength(o, "max_tokens"); err != nil {
			return nil, err
		}
	}
	// Nothing trains the logits inside a span, so by default they are ignored there.
	d.minTokens = min(tokens, d.maxTokens)
	if n := o.Int("min_tokens"); n != auto {
		if n < 0 || n > d.maxTokens {
			return nil, &plugins.OptionError{Option: "min_tokens", Problem: fmt.Sprintf("must be from 0 to max_tokens (%d), not %d", d.maxTokens, n)}
		}
		d.minTokens = n
	}
	return d, nil
}

func newPause(o plugins.Options) (any, error) {
	tokens, err := readSpanLength(o, "tokens")
	if err != nil {
		return nil, err
	}
	return &decoder{thoughts: o.Bool("thoughts"), tokens: tokens, feed: plugins.FeedPlaceholder, minTokens: tokens, maxTokens: tokens}, nil
}

// readSpanLength returns the option name, which must be a valid span length.
func readSpanLength(o plugins.Options, name string) (int, error) {
	n := o.Int(name)
	if n < 1 || n > maxSpanLength {
		return 0, &plugins.OptionError{Option: name, Problem: fmt.Sprintf("must be from 1 to %d, not %d", maxSpanLength, n)}
	}
	return n, nil
}

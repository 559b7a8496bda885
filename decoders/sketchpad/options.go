package sketchpad

import (
	"cmp"
	"fmt"
	"slices"

	"sketchlab/decoders/sketchpad/perceiver"
	"sketchlab/decoders/sketchpad/render"
	"sketchlab/plugins"
)

// Plugin is the decoder sketchpad.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "sketchpad", Version: "1",
		Help:    "Latent Sketchpad: thoughts interleaved with images that a vision head generates",
		Options: slices.Concat(options, render.Options),
	},
	New: newDecoder,
}

var options = []plugins.Option{
	{Name: "grid", Default: 16, Help: "tokens along each side of an image"},
	{Name: "draw", Default: true, DecodingOnly: true, Help: "draw after each cue; false is the text-only mode"},
	{Name: "cue", Default: "</actions>", DecodingOnly: true, Help: "the text after which a sketch is drawn"},
	{Name: "text_only", Default: 0.5, Help: "the probability that the backbone trains on a sample without its sketches"},
	{Name: "redraws", Default: 2, Help: "the maximum number of passes of an input sketch through the sketch decoder, in training"},
	{Name: "projected", Default: true, Help: "apply the loss after the connector's projection too, on backbones whose recipe does (Qwen)"},
	{Name: "head_width", Default: 0, Help: "the head's hidden size, with one row per token; 0 is the tower's, with one row per latent"},
	{Name: "head_heads", Default: 0, Help: "the head's attention heads; 0 is 16, or fewer to keep the head size at least 16"},
	{Name: "head_cross_layers", Default: 2, Help: "the head's blocks that attend to earlier images"},
	{Name: "head_self_layers", Default: 8, Help: "the head's blocks that attend only to the current image"},
	{Name: "head_pictures", Default: 0, Help: "the earlier images that the head attends to; 0 is 32, or 16 if a token is several rows"},
	{Name: "head_positions", Default: 32768, Help: "the head's learned positions, for the earlier images and the current one"},
	{Name: "head_dropout", Default: 0.1, Help: "the fraction of earlier images' rows that a block drops in training"},
}

// intOptionRanges bounds the integer options. The upper bounds only catch typing errors.
var intOptionRanges = []struct {
	name             string
	minimum, maximum int
}{
	{"grid", 1, 128}, {"redraws", 0, 16}, {"head_width", 0, 1 << 14}, {"head_heads", 0, 1 << 10},
	{"head_cross_layers", 1, 128}, {"head_self_layers", 0, 128}, {"head_pictures", 0, 1 << 10}, {"head_positions", 2, 1 << 20},
}

func newDecoder(o plugins.Options) (any, error) {
	for _, c := range intOptionRanges {
		if n := o.Int(c.name); n < c.minimum || n > c.maximum {
			return nil, newOptionError(c.name, "must be from %d to %d, not %d", c.minimum, c.maximum, n)
		}
	}
	for _, name := range []string{"text_only", "head_dropout"} {
		if p := o.Float(name); !(p >= 0 && p <= 1) {
			return nil, newOptionError(name, "must be from 0 to 1, not %v", p)
		}
	}
	if o.String("cue") == "" {
		return nil, newOptionError("cue", "must not be empty; draw = false turns drawing off")
	}
	if err := render.ValidateOptions(o); err != nil {
		return nil, err
	}
	grid := plugins.Grid{Rows: o.Int("grid"), Cols: o.Int("grid")}
	return &decoder{options: o, layout: layout{grid: grid, textOnlyProbability: o.Float("text_only"), maxRedraws: o.Int("redraws")}}, nil
}

// buildHeadConfig sizes the head for a model. The defaults give the paper's two heads.
func buildHeadConfig(o plugins.Options, s plugins.Setup, grid plugins.Grid) (perceiver.Config, error) {
	c := perceiver.Config{
		Input: s.Width, Output: s.FeatureWidth, Rows: s.FeatureWidth / s.LatentWidth, HiddenSize: s.LatentWidth,
		CrossLayers: o.Int("head_cross_layers"), SelfLayers: o.Int("head_self_layers"),
		Positions: o.Int("head_positions"), Dropout: o.Float("head_dropout"),
	}
	if hiddenSize := o.Int("head_width"); hiddenSize > 0 {
		c.Rows, c.HiddenSize = 1, hiddenSize
	}

	hasEvenHeadSize := func(heads int) bool { return c.HiddenSize%(2*heads) == 0 }
	heads := min(16, max(1, c.HiddenSize/16))
	for heads > 1 && !hasEvenHeadSize(heads) {
		heads--
	}
	c.Heads = cmp.Or(o.Int("head_heads"), heads)
	if !hasEvenHeadSize(c.Heads) {
		return c, newOptionError("head_heads", "must divide the head's hidden size, %d, into an even head size, and %d does not", c.HiddenSize, c.Heads)
	}

	rows := grid.Len() * c.Rows
	images := 32
	if c.Rows > 1 {
		images = 16
	}
	images = cmp.Or(o.Int("head_pictures"), images)
	c.Prefix = images * rows
	if c.Prefix+rows > c.Positions {
		return c, newOptionError("head_positions", "must be at least %d, for %d earlier images and the current one, not %d", c.Prefix+rows, images, c.Positions)
	}
	return c, nil
}

func newOptionError(option, format string, args ...any) error {
	return &plugins.OptionError{Option: option, Problem: fmt.Sprintf(format, args...)}
}

// Package qwenvit is the encoder plugin for Qwen's vision towers.
package qwenvit

import (
	"fmt"
	"maps"
	"slices"

	"sketchlab/encoders/internal/tower"
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/models/qwen25vit"
	"sketchlab/engine/models/qwen3vit"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// Plugin returns the merger's output for an image resized to a square. It has no summary.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind:    plugins.KindEncoder,
		Name:    "qwenvit",
		Version: "1",
		Help:    "Qwen2.5-VL's or Qwen3-VL's image tokens, after the merger",
		Options: []plugins.Option{
			tower.SourceOption("Qwen/Qwen2.5-VL-7B-Instruct"),
			{Name: "size", Default: 0, Help: "the square's side in pixels; 0 is 14 tokens, or 4 tokens in " + models.Tiny},
		},
	},
	New: func(o plugins.Options) (any, error) {
		return tower.Open(o, qwen25vit.NewTinyModel(), func(b engine.Backend, f *models.Folder) (*fixedSizeViT, error) {
			return loadViT(b, f, o.Int("size"))
		})
	},
}

// loaders holds each tower's constructor, by model_type.
var loaders = map[string]func(b engine.Backend, f *models.Folder, merged bool) (*models.NativeViT, error){
	"qwen2_5_vl": qwen25vit.Load, "qwen2_5_vl_vision": qwen25vit.Load,
	"qwen3_vl": qwen3vit.Load, "qwen3_vl_vision": qwen3vit.Load,
}

// maxTokensPerSide gives the largest square that Qwen's processors accept.
const maxTokensPerSide = 128

// A fixedSizeViT encodes every image at side × side pixels.
type fixedSizeViT struct {
	vit  *models.NativeViT
	side int
}

func loadViT(b engine.Backend, f *models.Folder, side int) (*fixedSizeViT, error) {
	if err := f.Require(slices.Sorted(maps.Keys(loaders))...); err != nil {
		return nil, err
	}
	vit, err := loaders[f.Type](b, f, true)
	if err != nil {
		return nil, err
	}
	switch tokenSide := vit.Config.TokenSide(); {
	case side == 0 && f.Dir == models.Tiny:
		side = 4 * tokenSide
	case side == 0:
		side = 14 * tokenSide
	case side < 0 || side > maxTokensPerSide*tokenSide || side%tokenSide != 0:
		problem := fmt.Sprintf("must be a multiple of %d up to %d, not %d", tokenSide, maxTokensPerSide*tokenSide, side)
		return nil, &plugins.OptionError{Option: "size", Problem: problem}
	}
	return &fixedSizeViT{vit, side}, nil
}

func (m *fixedSizeViT) Encode(images []*picture.RGB) ([]models.Features, error) {
	return m.vit.Encode(images, func(int, int) (int, int, error) { return m.side, m.side, nil })
}

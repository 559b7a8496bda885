package plugins_test

import (
	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A meanColorEncoder outputs one token for each cell of a square grid: its mean color.
type meanColorEncoder struct{ cells int }

func (m meanColorEncoder) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	features := make([]plugins.Features, len(images))
	for i, p := range images {
		grid := plugins.Grid{Rows: m.cells, Cols: m.cells}
		tokens := engine.NewMatrix(grid.Len(), 3)
		for j, value := range p.Resize(m.cells, m.cells, picture.Bilinear).Pix {
			tokens.Data[j] = float32(value) / 255
		}
		features[i] = plugins.Features{Tokens: tokens, Grid: grid}
	}
	return features, nil
}

// This is the main function of a complete encoder.
func ExampleServe() {
	plugins.Serve(plugins.Plugin{
		Info: plugins.Info{
			Kind: plugins.KindEncoder, Name: "mosaic", Version: "1", Help: "the colors of a coarse grid",
			Options: []plugins.Option{{Name: "cells", Default: 8, Help: "cells along each side"}},
		},
		New: func(o plugins.Options) (any, error) {
			if o.Int("cells") < 1 {
				return nil, &plugins.OptionError{Option: "cells", Problem: "must be at least 1"}
			}
			return meanColorEncoder{o.Int("cells")}, nil
		},
	})
}

// Package clip is the encoder plugin for CLIP's vision tower.
package clip

import (
	"sketchlab/encoders/internal/tower"
	"sketchlab/engine/models"
	"sketchlab/plugins"
)

// Plugin returns the last block's output, before the final norm. The class token
// is the summary.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind:    plugins.KindEncoder,
		Name:    "clip",
		Version: "1",
		Help:    "CLIP's patch features, before the final norm",
		Options: []plugins.Option{tower.SourceOption("openai/clip-vit-large-patch14-336")},
	},
	New: func(o plugins.Options) (any, error) { return tower.Open(o, models.TinyCLIP(), models.LoadCLIP) },
}

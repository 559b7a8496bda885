// Package siglip2 is the encoder plugin for the vision towers of SigLIP and
// SigLIP2.
package siglip2

import (
	"sketchlab/encoders/internal/tower"
	"sketchlab/engine/models"
	"sketchlab/plugins"
)

// Plugin returns the features after the final norm. The attention-pooling head
// computes the summary.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind:    plugins.KindEncoder,
		Name:    "siglip2",
		Version: "1",
		Help:    "SigLIP2's patch features, after the final norm",
		Options: []plugins.Option{tower.SourceOption("google/siglip2-so400m-patch14-384")},
	},
	New: func(o plugins.Options) (any, error) { return tower.Open(o, models.TinySigLIP(), models.LoadSigLIP) },
}

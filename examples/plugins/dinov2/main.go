// Dinov2 is an encoder plugin for DINOv2 (arXiv 2304.07193). It shows how to put
// a new architecture together from the layers of package models.
package main

import (
	"context"

	"sketchlab/engine/device"
	"sketchlab/engine/hub"
	"sketchlab/engine/models"
	"sketchlab/plugins"
)

var plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindEncoder, Name: "dinov2", Version: "1", Help: "DINOv2's patch features, after the final norm",
		Options: []plugins.Option{
			{Name: "source", Default: "facebook/dinov2-small", Help: "a directory or a Hub id"},
			{Name: "size", Default: 0, Help: "the side in pixels that images are resized to; 0 resizes and crops as the checkpoint specifies"},
		},
	},
	New: func(o plugins.Options) (any, error) {
		dir, err := hub.Model(context.Background(), o.String("source"), nil)
		if err != nil {
			return nil, err
		}
		checkpoint, err := models.OpenFolder(dir)
		if err != nil {
			return nil, err
		}
		backend, err := device.OfHost()
		if err != nil {
			return nil, err
		}
		return loadModel(backend, checkpoint, o.Int("size"))
	},
}

func main() { plugins.Serve(plugin) }

package main

import (
	"fmt"
	"path/filepath"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A config holds the fields of config.json that the model uses.
type config struct {
	HiddenSize int     `json:"hidden_size"`
	MLPRatio   int     `json:"mlp_ratio"`
	LayerCount int     `json:"num_hidden_layers"`
	HeadCount  int     `json:"num_attention_heads"`
	ImageSize  int     `json:"image_size"` // that the position embeddings were trained at
	PatchSize  int     `json:"patch_size"`
	Activation string  `json:"hidden_act"`
	Epsilon    float32 `json:"layer_norm_eps"`
	QKVBias    bool    `json:"qkv_bias"`
	SwiGLU     bool    `json:"use_swiglu_ffn"`

	activation engine.Activation
}

func readConfig(f *models.Folder) (config, error) {
	c := config{HiddenSize: 768, MLPRatio: 4, LayerCount: 12, HeadCount: 12, ImageSize: 224, PatchSize: 14, Activation: "gelu", Epsilon: 1e-6, QKVBias: true}
	if err := f.Require("dinov2"); err != nil {
		return c, err
	}
	if err := f.Config.Decode(&c); err != nil {
		return c, err
	}
	err := f.Config.CheckSizes(map[string]int{
		"hidden_size": c.HiddenSize, "mlp_ratio": c.MLPRatio, "num_hidden_layers": c.LayerCount,
		"num_attention_heads": c.HeadCount, "image_size": c.ImageSize, "patch_size": c.PatchSize,
	})
	if err != nil {
		return c, err
	}
	if c.SwiGLU {
		return c, f.Config.Errorf("use_swiglu_ffn, as in dinov2-giant, is not supported")
	}
	if c.activation, err = models.ParseActivation(c.Activation); err != nil {
		return c, f.Config.Errorf("%w", err)
	}
	return c, nil
}

// A processor turns images into the model's input.
type processor struct {
	shortestEdge  int // the short side before the crop, or 0 to resize without a crop
	outputSize    int // of the result
	filter        picture.Filter
	normalization picture.Normalization
}

// readProcessor reads preprocessor_config.json. A size other than 0 replaces its
// resize and its crop.
func readProcessor(f *models.Folder, patch, size int) (processor, error) {
	settings, err := models.ReadSettings(filepath.Join(f.Dir, "preprocessor_config.json"))
	if err != nil {
		return processor{}, err
	}
	var c struct {
		Size struct {
			Shortest int `json:"shortest_edge"`
		} `json:"size"`
		Crop     struct{ Height, Width int } `json:"crop_size"`
		Resample int                         `json:"resample"`
		Mean     [3]float32                  `json:"image_mean"`
		Std      [3]float32                  `json:"image_std"`
	}
	if err := settings.Decode(&c); err != nil {
		return processor{}, err
	}
	p := processor{shortestEdge: c.Size.Shortest, outputSize: c.Crop.Width, normalization: picture.Normalization{Scale: 1.0 / 255, Mean: c.Mean, Std: c.Std}}
	if p.filter, err = picture.FilterFromPIL(c.Resample); err != nil {
		return p, settings.Errorf("%w", err)
	}
	switch {
	case size < 0 || size%patch != 0:
		return p, &plugins.OptionError{Option: "size", Problem: fmt.Sprintf("must be 0 or a positive multiple of the patch size, %d, not %d", patch, size)}
	case size > 0:
		p.shortestEdge = 0
		p.outputSize = size
	case c.Crop.Height != p.outputSize || p.outputSize < patch || p.outputSize > p.shortestEdge:
		return p, settings.Errorf("crop_size must be a square from one patch to size.shortest_edge")
	}
	return p, nil
}

func (p processor) resizeAndCrop(in *picture.RGB) *picture.RGB {
	if p.shortestEdge == 0 {
		return in.Resize(p.outputSize, p.outputSize, p.filter)
	}
	short := min(in.Width, in.Height)
	width, height := p.shortestEdge*in.Width/short, p.shortestEdge*in.Height/short
	return in.Resize(width, height, p.filter).Crop((width-p.outputSize)/2, (height-p.outputSize)/2, p.outputSize, p.outputSize)
}

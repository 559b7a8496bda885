package models

import (
	"cmp"

	"sketchlab/engine"
)

// NativeViTConfig holds the vision_config keys that every [NativeViT] has.
type NativeViTConfig struct {
	HiddenSize       int    `json:"hidden_size"`
	IntermediateSize int    `json:"intermediate_size"`
	Layers           int    `json:"depth"`
	Heads            int    `json:"num_heads"`
	OutputSize       int    `json:"out_hidden_size"`
	PatchSize        int    `json:"patch_size"`
	Frames           int    `json:"temporal_patch_size"`
	MergeSize        int    `json:"spatial_merge_size"` // patches along a token's side
	ActivationName   string `json:"hidden_act"`
	RoPE             struct {
		Base float64 `json:"rope_theta"`
	} `json:"rope_parameters"`

	// Activation is the parsed ActivationName.
	Activation engine.Activation `json:"-"`
}

// TokenSide returns the side of a token, in pixels.
func (c *NativeViTConfig) TokenSide() int { return c.PatchSize * c.MergeSize }

// TokenSize returns the size of a token's concatenated patches.
func (c *NativeViTConfig) TokenSize() int { return c.MergeSize * c.MergeSize * c.HiddenSize }

// Read overrides the defaults in c with settings, and validates the result.
func (c *NativeViTConfig) Read(settings Settings) error {
	c.RoPE.Base = 10000
	if err := settings.Decode(c); err != nil {
		return err
	}
	err := settings.CheckSizes(map[string]int{
		"hidden_size": c.HiddenSize, "intermediate_size": c.IntermediateSize, "depth": c.Layers, "num_heads": c.Heads,
		"out_hidden_size": c.OutputSize, "patch_size": c.PatchSize, "temporal_patch_size": c.Frames, "spatial_merge_size": c.MergeSize,
	})
	if err != nil {
		return err
	}
	if c.HiddenSize%(4*c.Heads) != 0 {
		return settings.Errorf("hidden_size %d does not divide into %d heads whose size is a multiple of 4", c.HiddenSize, c.Heads)
	}
	if c.Activation, err = ParseActivation(c.ActivationName); err != nil {
		return settings.Errorf("%w", err)
	}
	return nil
}

// readProcessor reads the processor's settings. Its patches must be the model's,
// because transformers would follow the processor.
func (m *NativeViT) readProcessor(f *Folder) (err error) {
	if m.Processor, err = f.readProcessor(ImageProcessor{Resample: ResampleBicubic, Mean: clipMean, Std: clipStd}); err != nil {
		return err
	}
	type patchShape struct {
		PatchSize int `json:"patch_size"`
		Frames    int `json:"temporal_patch_size"`
		MergeSize int `json:"merge_size"`
	}
	var bounds struct {
		Min int `json:"min_pixels"`
		Max int `json:"max_pixels"`
	}
	settings := m.Processor.Settings
	expected := patchShape{m.Config.PatchSize, m.Config.Frames, m.Config.MergeSize}
	actual := expected
	if err := cmp.Or(settings.Decode(&actual), settings.Decode(&bounds)); err != nil {
		return err
	}
	if actual != expected {
		return settings.Errorf("patch_size, temporal_patch_size and merge_size are %v, but config.json has %v", actual, expected)
	}
	m.MinPixels = cmp.Or(bounds.Min, m.Processor.Size.ShortestEdge, 56*56)
	m.MaxPixels = cmp.Or(bounds.Max, m.Processor.Size.LongestEdge, 28*28*1280)
	if m.MinPixels < 1 || m.MinPixels > m.MaxPixels {
		return settings.Errorf("invalid image size bounds: min_pixels=%d, max_pixels=%d", m.MinPixels, m.MaxPixels)
	}
	return nil
}

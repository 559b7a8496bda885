// Package qwen25vit is the vision tower of Qwen2.5-VL, for its backbone and its encoder plugin.
package qwen25vit

import (
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// Load returns the tower of a Qwen2.5-VL model, or one saved alone. If merged, its
// features are the output of the model's merger, and otherwise the input of [NewMerger].
func Load(b engine.Backend, f *models.Folder, merged bool) (*models.NativeViT, error) {
	c := models.NativeViTConfig{
		HiddenSize: 3584, IntermediateSize: 3420, Layers: 32, Heads: 16, OutputSize: 3584,
		PatchSize: 14, Frames: 2, MergeSize: 2, ActivationName: "silu",
	}
	settings, _ := f.Config.Section("vision_config")
	if err := c.Read(settings); err != nil {
		return nil, err
	}
	attention := struct {
		WindowSize int   `json:"window_size"` // in pixels
		FullLayers []int `json:"fullatt_block_indexes"`
	}{112, []int{7, 15, 23, 31}}
	if err := settings.Decode(&attention); err != nil {
		return nil, err
	}
	if attention.WindowSize < c.TokenSide() {
		return nil, settings.Errorf("window_size %d is less than a token's %d pixels", attention.WindowSize, c.TokenSide())
	}
	vit, err := models.NewNativeViT(b, f, c, false)
	if err != nil {
		return nil, err
	}
	blocks := make([]*models.Block, c.Layers)
	for i := range blocks {
		blocks[i] = newBlock(vit.Source.In("blocks.%d", i), c)
	}
	var merger *models.Merger
	if merged {
		merger = NewMerger(vit.Source.In("merger"), c, c.OutputSize)
	}
	vit.WindowSide = attention.WindowSize / c.TokenSide()
	vit.Forward = func(x nn.Value, windowed, full models.View) []nn.Value {
		for i, block := range blocks {
			if slices.Contains(attention.FullLayers, i) {
				x = block.Forward(x, full)
			} else {
				x = block.Forward(x, windowed)
			}
		}
		x = nn.Reshape(x, c.TokenSize())
		if merged {
			x = merger.Forward(x)
		}
		return []nn.Value{x}
	}
	return vit, vit.Source.Err()
}

func newBlock(s models.Source, c models.NativeViTConfig) *models.Block {
	rmsNorm := engine.Norm{Epsilon: 1e-6}
	b := &models.Block{
		AttentionNorm: models.NewNorm(s.In("norm1"), rmsNorm, c.HiddenSize),
		Output:        models.NewLinear(s.In("attn.proj"), c.HiddenSize, c.HiddenSize, true),
		MLPNorm:       models.NewNorm(s.In("norm2"), rmsNorm, c.HiddenSize),
		MLP:           models.NewGatedMLP(s.In("mlp"), c.HiddenSize, c.IntermediateSize, c.Activation, true),
		HeadSize:      c.HiddenSize / c.Heads,
	}
	b.Query, b.Key, b.Value = models.SplitQKV(models.NewLinear(s.In("attn.qkv"), c.HiddenSize, 3*c.HiddenSize, true))
	return b
}

// NewMerger returns the merger from the tower's features to embeddings of size out.
// The output of a new one has a variance near 1.
func NewMerger(s models.Source, c models.NativeViTConfig, out int) *models.Merger {
	const gain = 5
	return models.NewMerger(s, c.HiddenSize, c.MergeSize*c.MergeSize, out, gain)
}

// NewTinyModel returns the tiny model for [Load], which encodes an image as up to 64
// tokens. Its JSON is hashed into the fingerprint, white space included.
func NewTinyModel() *models.Folder {
	return models.NewTinyModel("qwen2_5_vl", `"hidden_size": 16, "intermediate_size": 16, "depth": 2,
		"num_heads": 1, "patch_size": 4, "window_size": 16, "fullatt_block_indexes": [1],
		"out_hidden_size": 64`, `"min_pixels": 64, "max_pixels": 4096`)
}

// Package qwen3vit is the vision tower of Qwen3-VL, for its backbone and its encoder plugin.
package qwen3vit

import (
	"cmp"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// Config is the vision_config of Qwen3-VL.
type Config struct {
	ViT models.NativeViTConfig `json:"-"`
	// PositionCount is the row count of the position table, which is a square grid.
	PositionCount int `json:"num_position_embeddings"`
	// DeepStackLayers lists the blocks whose outputs also go to the language model.
	DeepStackLayers []int `json:"deepstack_visual_indexes"`
}

// ReadConfig reads the config of a whole model, or of a tower saved alone.
func ReadConfig(f *models.Folder) (Config, error) {
	c := Config{
		ViT: models.NativeViTConfig{
			HiddenSize: 1152, IntermediateSize: 4304, Layers: 27, Heads: 16, OutputSize: 3584,
			PatchSize: 16, Frames: 2, MergeSize: 2, ActivationName: "gelu_pytorch_tanh",
		},
		PositionCount: 2304, DeepStackLayers: []int{8, 16, 24},
	}
	settings, _ := f.Config.Section("vision_config")
	if err := cmp.Or(c.ViT.Read(settings), settings.Decode(&c)); err != nil {
		return c, err
	}
	previous := -1
	for _, layer := range c.DeepStackLayers {
		if layer <= previous || layer >= c.ViT.Layers {
			return c, settings.Errorf("deepstack_visual_indexes %v must be increasing and from 0 to depth - 1, %d", c.DeepStackLayers, c.ViT.Layers-1)
		}
		previous = layer
	}
	return c, settings.CheckSizes(map[string]int{"num_position_embeddings": c.PositionCount})
}

// Load returns the tower of a Qwen3-VL model, or one saved alone. If merged, its features
// are the output of the model's merger. Otherwise they are the merger's input followed by
// the input of each DeepStack merger.
func Load(b engine.Backend, f *models.Folder, merged bool) (*models.NativeViT, error) {
	c, err := ReadConfig(f)
	if err != nil {
		return nil, err
	}
	vit, err := models.NewNativeViT(b, f, c.ViT, true)
	if err != nil {
		return nil, err
	}
	positions := newPositionEmbedding(b, vit.Source, c)
	blocks := make([]*models.Block, c.ViT.Layers)
	for i := range blocks {
		blocks[i] = newBlock(vit.Source.In("blocks.%d", i), c.ViT)
	}
	var merger *models.Merger
	if merged {
		merger = NewMerger(vit.Source.In("merger"), c.ViT.HiddenSize, c.ViT.TokenSize(), c.ViT.OutputSize)
	}
	vit.PrepareBatch = positions.interpolate
	vit.Forward = func(x nn.Value, _, full models.View) []nn.Value {
		x = nn.Add(x, x.Graph().Input(&positions.batch))
		var deepStack []nn.Value
		for i, block := range blocks {
			x = block.Forward(x, full)
			if !merged && slices.Contains(c.DeepStackLayers, i) {
				deepStack = append(deepStack, nn.Reshape(x, c.ViT.TokenSize()))
			}
		}
		x = nn.Reshape(x, c.ViT.TokenSize())
		if merged {
			x = merger.Forward(x)
		}
		return append([]nn.Value{x}, deepStack...)
	}
	return vit, vit.Source.Err()
}

func newLayerNorm(s models.Source, size int) *models.Norm {
	return models.NewNorm(s, engine.Norm{Centered: true, Epsilon: 1e-6}, size)
}

func newMLP(s models.Source, in, intermediateSize, out int, activation engine.Activation) *models.MLP {
	return &models.MLP{
		Up:         models.NewLinear(s.In("linear_fc1"), in, intermediateSize, true),
		Down:       models.NewLinear(s.In("linear_fc2"), intermediateSize, out, true),
		Activation: activation,
	}
}

func newBlock(s models.Source, c models.NativeViTConfig) *models.Block {
	b := &models.Block{
		AttentionNorm: newLayerNorm(s.In("norm1"), c.HiddenSize),
		Output:        models.NewLinear(s.In("attn.proj"), c.HiddenSize, c.HiddenSize, true),
		MLPNorm:       newLayerNorm(s.In("norm2"), c.HiddenSize),
		MLP:           newMLP(s.In("mlp"), c.HiddenSize, c.IntermediateSize, c.HiddenSize, c.Activation),
		HeadSize:      c.HiddenSize / c.Heads,
	}
	b.Query, b.Key, b.Value = models.SplitQKV(models.NewLinear(s.In("attn.qkv"), c.HiddenSize, 3*c.HiddenSize, true))
	return b
}

// NewMerger returns a merger from in to out columns. normSize is that of a patch in the
// main merger, and that of a whole token in a DeepStack merger.
func NewMerger(s models.Source, normSize, in, out int) *models.Merger {
	return &models.Merger{InputNorm: newLayerNorm(s.In("norm"), normSize), MLP: newMLP(s, in, in, out, engine.GELU)}
}

package models

import "sketchlab/engine"

// ViTConfig is the vision_config of a [ViT].
type ViTConfig struct {
	HiddenSize       int     `json:"hidden_size"`
	IntermediateSize int     `json:"intermediate_size"`
	Layers           int     `json:"num_hidden_layers"`
	Heads            int     `json:"num_attention_heads"`
	ImageSize        int     `json:"image_size"`
	PatchSize        int     `json:"patch_size"`
	ActivationName   string  `json:"hidden_act"`
	Epsilon          float32 `json:"layer_norm_eps"`
	UseHead          bool    `json:"vision_use_head"`

	activation engine.Activation
}

// SigLIPDefaults is transformers' default config of a SigLIP tower.
var SigLIPDefaults = ViTConfig{
	HiddenSize: 768, IntermediateSize: 3072, Layers: 12, Heads: 12, ImageSize: 224, PatchSize: 16,
	ActivationName: "gelu_pytorch_tanh", Epsilon: 1e-6, UseHead: true,
}

// PatchesPerSide returns the side of the patch grid. Remaining pixels are ignored.
func (c ViTConfig) PatchesPerSide() int { return c.ImageSize / c.PatchSize }

func (c ViTConfig) newNorm(s Source) *Norm {
	return NewNorm(s, engine.Norm{Centered: true, Epsilon: c.Epsilon}, c.HiddenSize)
}

func (c ViTConfig) newLinear(s Source) *Linear { return NewLinear(s, c.HiddenSize, c.HiddenSize, true) }

func (c ViTConfig) newMLP(s Source) *MLP {
	return &MLP{
		Up:         NewLinear(s.In("fc1"), c.HiddenSize, c.IntermediateSize, true),
		Down:       NewLinear(s.In("fc2"), c.IntermediateSize, c.HiddenSize, true),
		Activation: c.activation,
	}
}

// LoadCLIP returns the tower of a CLIP model, or one saved alone. Its features
// are the last block's output, before the final norm.
func LoadCLIP(b engine.Backend, f *Folder) (*ViT, error) {
	if err := f.Require("clip", "clip_vision_model"); err != nil {
		return nil, err
	}
	size := ImageSize{ShortestEdge: 224}
	m, err := ConfigureViT(f,
		ViTConfig{HiddenSize: 768, IntermediateSize: 3072, Layers: 12, Heads: 12, ImageSize: 224, PatchSize: 32, ActivationName: "quick_gelu", Epsilon: 1e-5},
		ImageProcessor{Size: size, Crop: true, CropSize: size, Resample: ResampleBicubic, Mean: clipMean, Std: clipStd})
	if err != nil {
		return nil, err
	}
	s := m.loadLayers(f.NewSource(b), true)
	m.preNorm = m.Config.newNorm(s.In("pre_layrnorm")) // sic
	return m, m.validateAndCompile(b, s)
}

// LoadSigLIP returns the tower of a SigLIP or fixed-size SigLIP2 model, or one
// saved alone. Its features come after the final norm.
func LoadSigLIP(b engine.Backend, f *Folder) (*ViT, error) {
	if f.Type == "siglip2" || f.Type == "siglip2_vision_model" {
		return nil, f.Config.Errorf("NaFlex checkpoints (model_type %q) are not supported; use one of a fixed size, such as google/siglip2-base-patch16-224", f.Type)
	}
	if err := f.Require("siglip", "siglip_vision_model"); err != nil {
		return nil, err
	}
	m, err := ConfigureViT(f, SigLIPDefaults, ImageProcessor{Size: ImageSize{Height: 224, Width: 224}, Resample: ResampleBicubic, Mean: StandardMean, Std: StandardStd})
	if err != nil {
		return nil, err
	}
	return m, m.LoadSigLIPWeights(b, f, m.Config.UseHead)
}

// ConfigureViT reads the configs of a tower and its processor over the given defaults.
// The result has no weights yet.
func ConfigureViT(f *Folder, c ViTConfig, processorDefaults ImageProcessor) (*ViT, error) {
	settings, _ := f.Config.Section("vision_config")
	legacy := c
	if err := settings.Decode(&c); err != nil {
		return nil, err
	}
	// In older CLIP checkpoints this section overrides vision_config.
	if section, present := f.Config.Section("vision_config_dict"); present {
		if err := section.Decode(&legacy); err != nil {
			return nil, err
		}
		if legacy != c {
			return nil, section.Errorf("it disagrees with vision_config; keep only the section that describes the weights, as vision_config")
		}
	}
	err := settings.CheckSizes(map[string]int{
		"hidden_size": c.HiddenSize, "intermediate_size": c.IntermediateSize, "num_hidden_layers": c.Layers,
		"num_attention_heads": c.Heads, "image_size": c.ImageSize, "patch_size": c.PatchSize,
	})
	switch {
	case err != nil:
		return nil, err
	case c.HiddenSize%c.Heads != 0:
		return nil, settings.Errorf("hidden_size %d does not divide into %d heads", c.HiddenSize, c.Heads)
	case c.PatchSize > c.ImageSize:
		return nil, settings.Errorf("patch_size %d exceeds image_size %d", c.PatchSize, c.ImageSize)
	}
	if c.activation, err = ParseActivation(c.ActivationName); err != nil {
		return nil, settings.Errorf("%w", err)
	}
	p, err := f.readProcessor(processorDefaults)
	return &ViT{Config: c, Processor: p}, err
}

// LoadSigLIPWeights completes a tower of SigLIP's architecture, with or without its pooling head.
func (m *ViT) LoadSigLIPWeights(b engine.Backend, f *Folder, withHead bool) error {
	s := m.loadLayers(f.NewSource(b), false)
	m.postNorm = m.Config.newNorm(s.In("post_layernorm"))
	if withHead {
		m.head = newPoolingHead(s.In("head"), m.Config)
	}
	return m.validateAndCompile(b, s)
}

// loadLayers loads the embeddings and the blocks, and returns the tower's source.
func (m *ViT) loadLayers(s Source, classToken bool) Source {
	c := m.Config
	s = s.FindModule("embeddings.patch_embedding.weight", "vision_model", "model.vision_model",
		"vision_tower.vision_model", "model.vision_tower.vision_model", "vision_tower", "model.vision_tower")
	length := c.PatchesPerSide() * c.PatchesPerSide()
	if classToken {
		m.classEmbedding = s.Param("embeddings.class_embedding", Normal(0.1), c.HiddenSize)
		length++
	}
	m.patchEmbedding = newPatchEmbedding(s.In("embeddings.patch_embedding"), c.HiddenSize, !classToken, 3, c.PatchSize, c.PatchSize)
	m.positionEmbedding = s.Param("embeddings.position_embedding.weight", Normal(0.1), length, c.HiddenSize)
	for i := range c.Layers {
		layer := s.In("encoder.layers.%d", i)
		m.blocks = append(m.blocks, &Block{
			AttentionNorm: c.newNorm(layer.In("layer_norm1")),
			Query:         c.newLinear(layer.In("self_attn.q_proj")),
			Key:           c.newLinear(layer.In("self_attn.k_proj")),
			Value:         c.newLinear(layer.In("self_attn.v_proj")),
			Output:        c.newLinear(layer.In("self_attn.out_proj")),
			MLPNorm:       c.newNorm(layer.In("layer_norm2")),
			MLP:           c.newMLP(layer.In("mlp")),
			HeadSize:      c.HiddenSize / c.Heads,
		})
	}
	return s
}

func newPoolingHead(s Source, c ViTConfig) *poolingHead {
	h := &poolingHead{
		probe:  s.Param("probe", Normal(1), 1, 1, c.HiddenSize),
		output: c.newLinear(s.In("attention.out_proj")),
		norm:   c.newNorm(s.In("layernorm")),
		mlp:    c.newMLP(s.In("mlp")),
	}
	h.query, h.key, h.value = SplitQKV(&Linear{
		Weight: s.Param("attention.in_proj_weight", FanIn(c.HiddenSize), 3*c.HiddenSize, c.HiddenSize),
		Bias:   s.Param("attention.in_proj_bias", Constant(0), 3*c.HiddenSize),
	})
	return h
}

// validateAndCompile compiles the plan if the weights and the processor match the config.
func (m *ViT) validateAndCompile(b engine.Backend, s Source) error {
	if err := s.Err(); err != nil {
		return err
	}
	p := m.Processor
	side := m.Config.ImageSize
	matches := p.Size == ImageSize{Height: side, Width: side}
	if p.Crop {
		matches = p.CropSize.isSquare(side) && (p.Size.ShortestEdge >= side || p.Size.ShortestEdge == 0 && min(p.Size.Height, p.Size.Width) >= side)
	}
	if !matches {
		return p.Settings.Errorf("size and crop_size do not give the model's %d × %d pixels", side, side)
	}
	return m.compilePlan(b)
}

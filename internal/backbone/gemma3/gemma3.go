// Package gemma3 is the backbone family of Gemma 3.
package gemma3

import (
	"cmp"
	"math"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/textconfig"
)

const (
	imageStart = "<start_of_image>"
	imageToken = "<image_soft_token>"
	imageEnd   = "<end_of_image>"
)

type family struct{}

func init() { backbone.Register(family{}) }

func (family) Info() backbone.FamilyInfo {
	return backbone.FamilyInfo{
		ModelTypes: []string{"gemma3"}, BidirectionalImageAttention: true,
		ImageToken: imageToken, TemplateToken: imageStart, ImageStart: imageStart, ImageEnd: imageEnd,
		LanguagePrefix: "model.language_model.", ConnectorPrefix: "model.multi_modal_projector.",
	}
}

// extraConfig holds the keys that Gemma adds to [textconfig.Config].
type extraConfig struct {
	Activation    string  `json:"hidden_activation"`
	QueryScalar   float64 `json:"query_pre_attn_scalar"`
	Window        int     `json:"sliding_window"`
	Period        int     `json:"sliding_window_pattern"` // in layers, of which the last has full attention
	LocalRoPEBase float64 `json:"rope_local_base_freq"`
	ScoreCap      float64 `json:"attn_logit_softcapping"`
	LogitCap      float64 `json:"final_logit_softcapping"`
	Bidirectional bool    `json:"use_bidirectional_attention"`
	RoPE          struct {
		Local textconfig.RoPE `json:"sliding_attention"`
	} `json:"rope_parameters"`
}

func readExtraConfig(c textconfig.Config) (extraConfig, error) {
	e := extraConfig{Activation: "gelu_pytorch_tanh", QueryScalar: 256, Window: 4096, Period: 6, LocalRoPEBase: 1e4}
	if err := c.Settings.Decode(&e); err != nil {
		return e, err
	}
	e.RoPE.Local.Base = cmp.Or(e.RoPE.Local.Base, e.LocalRoPEBase)
	switch {
	case e.QueryScalar <= 0:
		return e, c.Settings.Errorf("query_pre_attn_scalar must be positive, not %v", e.QueryScalar)
	case e.ScoreCap != 0 || e.LogitCap != 0 || e.Bidirectional:
		return e, c.Settings.Errorf("attn_logit_softcapping, final_logit_softcapping and use_bidirectional_attention are not supported")
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		return e, c.Settings.Errorf("layer_types lists %d layers, but num_hidden_layers is %d", len(c.LayerTypes), c.Layers)
	}
	return e, c.Settings.CheckSizes(map[string]int{"sliding_window": e.Window, "sliding_window_pattern": e.Period})
}

func (family) ReadLanguageConfig(f *models.Folder) (m models.LanguageConfig, err error) {
	c, err := textconfig.Read(f, textconfig.Config{
		VocabSize: 262208, HiddenSize: 2304, IntermediateSize: 9216, Layers: 26, Heads: 8, KVHeads: 4, HeadSize: 256,
		Epsilon: 1e-6, RoPEBase: 1e6, Tied: true,
	})
	if err != nil {
		return m, err
	}
	extra, err := readExtraConfig(c)
	if err != nil {
		return m, err
	}
	c.Activation = extra.Activation
	if m, err = c.Convert(); err != nil {
		return m, err
	}
	localFrequencies, err := extra.RoPE.Local.ComputeFrequencies(c.Settings, m.HeadSize/2)
	if err != nil {
		return m, err
	}
	localRoPE := models.NewMultiAxisRoPE(localFrequencies, nil)
	m.TiedEmbeddings = c.OuterTied && c.Tied
	m.EmbeddingScale = float32(math.Sqrt(float64(m.HiddenSize)))
	m.NormOffset = 1
	m.QKNorm = true
	m.ConfigureBlock = func(b *models.Block, layer int, s models.Source) {
		b.Scale = float32(1 / math.Sqrt(extra.QueryScalar))
		b.AfterAttention = b.MLPNorm // here post_attention_layernorm normalizes the attention's output
		b.MLPNorm = m.NewNorm(s.In("pre_feedforward_layernorm"), m.HiddenSize)
		b.AfterMLP = m.NewNorm(s.In("post_feedforward_layernorm"), m.HiddenSize)
		if c.LayerTypes == nil && (layer+1)%extra.Period != 0 || c.LayerTypes != nil && c.LayerTypes[layer] == textconfig.SlidingLayer {
			b.Window = extra.Window
			b.RoPE = localRoPE
		}
	}
	return m, nil
}

func (family) LoadVision(l *backbone.Loader) (backbone.Vision, error) {
	tower, err := LoadTower(l.TowerBackend, l.Folder)
	if err != nil {
		return backbone.Vision{}, err
	}
	const projectionName = "mm_input_projection_weight"
	s := l.FindConnector(projectionName, "multi_modal_projector.", "model.multi_modal_projector.")
	vit := tower.ViT.Config
	c := connector{
		norm:       models.NewNorm(s.In("mm_soft_emb_norm"), engine.Norm{Epsilon: vit.Epsilon, Offset: 1}, vit.HiddenSize),
		projection: s.Param(projectionName, models.FanIn(vit.HiddenSize), vit.HiddenSize, l.HiddenSize),
	}
	return backbone.Vision{Encoder: tower, Connector: c, Norms: []*models.Norm{c.norm}}, l.RequireTokens(imageStart, imageEnd, imageToken)
}

type connector struct {
	norm       *models.Norm
	projection *nn.Param // [in, out]
}

func (c connector) InputSize() int                   { return c.projection.Value.Rows }
func (c connector) Norm(tokens nn.Value) nn.Value    { return c.norm.Forward(tokens) }
func (c connector) Project(tokens nn.Value) nn.Value { return nn.Multiply(tokens, c.projection) }

// Package qwen25vl is the backbone family of Qwen2.5-VL.
package qwen25vl

import (
	"cmp"
	"slices"

	"sketchlab/engine/models"
	"sketchlab/engine/models/qwen25vit"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/textconfig"
)

// ImageToken is the token whose embedding an image's features replace.
const ImageToken = "<|image_pad|>"

type family struct{}

func init() { backbone.Register(family{}) }

func (family) Info() backbone.FamilyInfo {
	return backbone.FamilyInfo{
		ModelTypes: []string{"qwen2_5_vl"}, DynamicResolution: true,
		ImageToken: ImageToken, ImageStart: "<|vision_start|>", ImageEnd: "<|vision_end|>",
		LanguagePrefix: "model.language_model.", ConnectorPrefix: "model.visual.merger.",
	}
}

func (family) ReadLanguageConfig(f *models.Folder) (m models.LanguageConfig, err error) {
	c, err := textconfig.Read(f, textconfig.Config{
		VocabSize: 152064, HiddenSize: 8192, IntermediateSize: 29568, Layers: 80, Heads: 64, KVHeads: 8,
		Activation: "silu", Epsilon: 1e-5, RoPEBase: 1e6,
	})
	if err := cmp.Or(err, c.CheckFullAttention()); err != nil {
		return m, err
	}
	if m, err = c.ConvertQwen2(); err != nil {
		return m, err
	}
	s := *cmp.Or(c.RoPE().MRoPESections, &[3]int{16, 24, 24})
	if slices.Min(s[:]) < 0 || s[0]+s[1]+s[2] != m.HeadSize/2 {
		return m, c.Settings.Errorf("mrope_section %v does not add up to half a head, %d", s, m.HeadSize/2)
	}
	m.MRoPEAxes = models.ExpandSections(s)
	m.TiedEmbeddings = c.OuterTied || c.Tied
	return m, nil
}

func (family) LoadVision(l *backbone.Loader) (backbone.Vision, error) {
	vit, err := qwen25vit.Load(l.TowerBackend, l.Folder, false)
	if err != nil {
		return backbone.Vision{}, err
	}
	merger := qwen25vit.NewMerger(l.FindConnector("ln_q.weight", "visual.merger.", "model.visual.merger."), vit.Config, l.HiddenSize)
	return backbone.Vision{
		Encoder: backbone.NativeEncoder{ViT: vit, Folder: l.Folder}, TowerParams: vit.Source.Params(),
		Connector: merger, Norms: []*models.Norm{merger.InputNorm}, NonlinearProjection: true,
	}, l.RequireTokens(ImageToken)
}

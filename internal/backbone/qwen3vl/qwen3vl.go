// Package qwen3vl is the backbone family of dense Qwen3-VL.
package qwen3vl

import (
	"cmp"
	"fmt"

	"sketchlab/engine/models"
	"sketchlab/engine/models/qwen3vit"
	"sketchlab/engine/nn"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/textconfig"
)

const (
	imageToken      = "<|image_pad|>"
	connectorPrefix = "model.visual."
)

type family struct{}

func init() { backbone.Register(family{}) }

// Info has no ImageStart: a generated image would lack its DeepStack features.
func (family) Info() backbone.FamilyInfo {
	return backbone.FamilyInfo{
		ModelTypes: []string{"qwen3_vl"}, DynamicResolution: true, ImageToken: imageToken,
		LanguagePrefix: "model.language_model.", ConnectorPrefix: connectorPrefix,
	}
}

func (family) ReadLanguageConfig(f *models.Folder) (m models.LanguageConfig, err error) {
	c, err := textconfig.Read(f, textconfig.Config{
		VocabSize: 151936, HiddenSize: 4096, IntermediateSize: 22016, Layers: 32, Heads: 32, KVHeads: 32, HeadSize: 128,
		Activation: "silu", Epsilon: 1e-6, RoPEBase: 5e5,
	})
	if err := cmp.Or(err, c.CheckFullAttention()); err != nil {
		return m, err
	}
	if m, err = c.Convert(); err != nil {
		return m, err
	}
	m.QKNorm = true
	m.MLPBias = false
	m.TiedEmbeddings = c.OuterTied || c.Tied // transformers 5 reads the first, and 4.57 the second
	m.MRoPEAxes = interleaveAxes(*cmp.Or(c.RoPE().MRoPESections, &[3]int{24, 20, 20}), m.HeadSize/2)
	return m, nil
}

// interleaveAxes returns the axis of each frequency: time, row and column in turn, and
// time once the section of the row or the column is exhausted.
func interleaveAxes(sections [3]int, pairs int) []int {
	axes := make([]int, pairs)
	for i := range axes {
		if axis := i % 3; i/3 < sections[axis] {
			axes[i] = axis
		}
	}
	return axes
}

func (family) LoadVision(l *backbone.Loader) (v backbone.Vision, err error) {
	c, err := qwen3vit.ReadConfig(l.Folder)
	if err != nil {
		return v, err
	}
	vit, err := qwen3vit.Load(l.TowerBackend, l.Folder, false)
	if err != nil {
		return v, err
	}
	s := l.FindConnector("merger.norm.weight", connectorPrefix, "visual.")
	var mergers connector
	addMerger := func(module string, normSize int) {
		merger := qwen3vit.NewMerger(s.In("%s", module), normSize, c.ViT.TokenSize(), l.HiddenSize)
		mergers = append(mergers, merger)
		v.Norms = append(v.Norms, merger.InputNorm)
		v.ConnectorModules = append(v.ConnectorModules, module)
	}
	addMerger("merger", c.ViT.HiddenSize)
	for i := range c.DeepStackLayers {
		addMerger(fmt.Sprint("deepstack_merger_list.", i), c.ViT.TokenSize())
	}
	v.Connector = mergers
	v.Encoder = backbone.NativeEncoder{ViT: vit, Folder: l.Folder}
	return v, l.RequireTokens(imageToken)
}

// A connector is the main merger followed by the DeepStack mergers. A token's features
// are their inputs, concatenated in the same order.
type connector []*models.Merger

func (c connector) InputSize() int { return len(c) * c[0].InputSize() }

func (c connector) Norm(features nn.Value) nn.Value {
	return c[0].Norm(nn.Chunk(features, 0, len(c)))
}

func (c connector) Project(normalized nn.Value) nn.Value { return c[0].Project(normalized) }

// ProjectLayerInputs implements core.LayerConnector.
func (c connector) ProjectLayerInputs(features nn.Value) (inputs []nn.Value) {
	for i := 1; i < len(c); i++ {
		inputs = append(inputs, c[i].Forward(nn.Chunk(features, i, len(c))))
	}
	return inputs
}

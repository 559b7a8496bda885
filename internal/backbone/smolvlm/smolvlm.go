// Package smolvlm is the backbone family of SmolVLM (Idefics3) and SmolVLM2, which
// differs only for video.
package smolvlm

import (
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/textconfig"
)

const (
	imageToken      = "<image>"
	connectorPrefix = "model.connector.modality_projection.proj."
)

type family struct{}

func init() { backbone.Register(family{}) }

func (family) Info() backbone.FamilyInfo {
	return backbone.FamilyInfo{
		ModelTypes: []string{"idefics3", "smolvlm"}, ImageToken: imageToken,
		LanguagePrefix: "model.text_model.", ConnectorPrefix: connectorPrefix,
	}
}

func (family) ReadLanguageConfig(f *models.Folder) (models.LanguageConfig, error) {
	return textconfig.ReadCausalLM(f, "llama")
}

func (family) LoadVision(l *backbone.Loader) (backbone.Vision, error) {
	tower, err := LoadTower(l.TowerBackend, l.Folder)
	if err != nil {
		return backbone.Vision{}, err
	}
	layer := models.NewLinear(l.FindConnector("weight", connectorPrefix), tower.featureSize(), l.HiddenSize, false)
	return backbone.Vision{Encoder: tower, Connector: linearConnector{layer}}, l.RequireTokens(imageToken)
}

// linearConnector is a connector with no norm.
type linearConnector struct{ layer *models.Linear }

func (c linearConnector) InputSize() int              { return c.layer.Weight.Value.Cols }
func (c linearConnector) Norm(x nn.Value) nn.Value    { return x }
func (c linearConnector) Project(x nn.Value) nn.Value { return c.layer.Forward(x) }

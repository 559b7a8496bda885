// Package composed is the backbone family of a text-only language model, with an
// encoder plugin for its tower and a new connector.
package composed

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/internal/backbone"
	"sketchlab/internal/backbone/textconfig"
	"sketchlab/plugins"
)

type family struct{}

func init() { backbone.Register(family{}) }

func (family) Info() backbone.FamilyInfo {
	return backbone.FamilyInfo{ModelTypes: textconfig.ListCausalLMs(), NeedsTower: true, ImageToken: "<|image_pad|>"}
}

func (family) ReadLanguageConfig(f *models.Folder) (models.LanguageConfig, error) {
	return textconfig.ReadCausalLM(f, f.Type)
}

func (family) LoadVision(l *backbone.Loader) (backbone.Vision, error) {
	if l.Config.Tower == nil {
		return backbone.Vision{Connector: identityConnector{l.HiddenSize}}, nil
	}
	// An encoder declares no feature size, so it encodes a blank image.
	probe, err := l.Config.Tower.Encode([]*picture.RGB{picture.New(56, 56)})
	if err != nil {
		return backbone.Vision{}, fmt.Errorf("probing the tower's feature size: %w", err)
	}
	merger := models.NewMerger(l.FindConnector(""), probe[0].Tokens.Cols, 1, l.HiddenSize, 1)
	return backbone.Vision{
		Encoder:   pluginEncoder{l.Config.Tower, l.Config.TowerFingerprint},
		Connector: merger, Norms: []*models.Norm{merger.InputNorm}, NonlinearProjection: true,
	}, nil
}

// identityConnector is the connector of a model without a tower, which reads only text.
type identityConnector struct{ size int }

func (c identityConnector) InputSize() int            { return c.size }
func (identityConnector) Norm(x nn.Value) nn.Value    { return x }
func (identityConnector) Project(x nn.Value) nn.Value { return x }

type pluginEncoder struct {
	plugin      plugins.Encoder
	fingerprint string
}

// ResolveLimits ignores MinTokens: the plugin chooses its input size.
func (pluginEncoder) ResolveLimits(l backbone.ImageLimits) (backbone.ImageLimits, error) {
	return backbone.ImageLimits{MaxTokens: l.MaxTokens}, nil
}

func (e pluginEncoder) Encode(images []*picture.RGB, l backbone.ImageLimits) ([]plugins.Features, error) {
	features, err := e.plugin.Encode(images)
	for i, f := range features {
		if l.MaxTokens > 0 && f.Grid.Len() > l.MaxTokens {
			features[i] = poolFeatures(f, l.MaxTokens)
		}
	}
	return features, err
}

func (e pluginEncoder) InferShape(image *picture.RGB, l backbone.ImageLimits) (int, plugins.Grid, error) {
	features, err := e.Encode([]*picture.RGB{image}, l)
	if err != nil {
		return 0, plugins.Grid{}, err
	}
	return features[0].Tokens.Rows, features[0].Grid, nil
}

func (e pluginEncoder) Fingerprint() (string, error) { return e.fingerprint, nil }

// poolFeatures averages an image's features over a grid of at most maxTokens cells,
// of about the same aspect ratio.
func poolFeatures(f plugins.Features, maxTokens int) plugins.Features {
	from, to := f.Grid, f.Grid
	for longest := max(from.Rows, from.Cols); to.Len() > maxTokens; {
		side := max(to.Rows, to.Cols) - 1
		to = plugins.Grid{Rows: max(1, from.Rows*side/longest), Cols: max(1, from.Cols*side/longest)}
	}
	tokens := engine.NewMatrix(to.Len(), f.Tokens.Cols)
	counts := make([]float32, to.Len())
	for i := range from.Len() {
		cell := i/from.Cols*to.Rows/from.Rows*to.Cols + i%from.Cols*to.Cols/from.Cols
		counts[cell]++
		mean := tokens.Row(cell)
		for j, x := range f.Tokens.Row(i) {
			mean[j] += (x - mean[j]) / counts[cell]
		}
	}
	return plugins.Features{Tokens: tokens, Grid: to}
}

package parity

import (
	"path/filepath"
	"slices"
	"testing"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// A replayDecoder generates a given image, and records the hidden states that it receives.
// The image's end opens a second span, so that it receives the state there too.
type replayDecoder struct {
	plugins.Decoder
	image  engine.Matrix
	stop   int32
	hidden []float32
}

func (d *replayDecoder) Step(tokenIDs []int32, states []plugins.State) ([]plugins.Action, error) {
	s := states[0]
	step := len(d.hidden) / len(s.Hidden)
	d.hidden = append(d.hidden, s.Hidden...)
	switch {
	case step < d.image.Rows:
		return []plugins.Action{{Token: tokenIDs[1], Input: d.image.Row(step)}}, nil
	case step == d.image.Rows:
		return []plugins.Action{{Token: tokenIDs[2], End: true}}, nil
	}
	return []plugins.Action{{Token: d.stop, End: true}}, nil
}

// TestImageGenerationMatchesTransformers replays scripts/golden/models_image_generation.py.
func TestImageGenerationMatchesTransformers(t *testing.T) {
	for _, name := range []string{"qwen-4", "skila", "gemma-4", "gemma"} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(checkpoints, name)
			g := readGolden(t, dir)
			b, _ := openBackbone(t, backbone.Config{Source: dir})
			model := b.NewModel(plugins.Targets{Origin: plugins.InConnector, Tokens: g.Grid.Len(), Grid: g.Grid})

			features := must(must(b.Tower(backbone.ImageLimits{Grid: g.Grid})).Encode(loadImages("37x23", "90x131")))
			assertClose(t, "latents", slices.Concat(must(model.NormalizeFeatures(features[0].Tokens)).Data, must(model.NormalizeFeatures(features[1].Tokens)).Data), g.readTensor("latents"))

			tokenIDs := must(b.AddSpecialTokens([]string{plugins.PictureStart, plugins.PictureToken, plugins.PictureEnd}))
			start, end := tokenIDs[0], tokenIDs[2]
			prompt := plugins.Sequence{
				&plugins.Text{IDs: []int32{70, start}},
				&plugins.Picture{Features: features[0].Tokens, Grid: features[0].Grid, Placeholder: tokenIDs[1]},
				&plugins.Text{IDs: []int32{end, 71, 72, start}},
			}
			decoder := &replayDecoder{image: features[1].Tokens, stop: b.StopTokens[0]}
			generator := &core.Generator{Model: model, Decoder: decoder, Markers: tokenIDs, Triggers: []int32{start, end}, StopTokens: b.StopTokens, BatchSize: 1}
			response := generateResponses(t, generator, []plugins.Sequence{prompt}, 100)[0]
			if got, expected := slices.Concat(prompt.IDs(), response.Tokens), slices.Concat(g.Generated, b.StopTokens[:1]); !slices.Equal(got, expected) {
				t.Fatalf("the ids are\n%v, expected\n%v", got, expected)
			}
			assertClose(t, "hidden states", decoder.hidden, g.readTensor("drawn"))
		})
	}
}

//go:build hub && python

package parity

import (
	"testing"

	"sketchlab/encoders/siglip2"
	"sketchlab/engine/hub"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// runReferenceModel fetches a real checkpoint, and has transformers run it.
func runReferenceModel(t *testing.T, id string) (string, *golden) {
	dir, out := must(hub.Model(t.Context(), id, nil)), t.TempDir()
	runPython(t, "models_hub.py", dir, out)
	return dir, readGolden(t, out)
}

func TestRealBackbones(t *testing.T) {
	for _, id := range []string{"HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"} {
		t.Run(id, func(t *testing.T) {
			dir, g := runReferenceModel(t, id)
			b, model := openBackbone(t, backbone.Config{Source: dir})
			checkBackbone(t, b, model, g)
		})
	}
}

func TestRealEncoder(t *testing.T) {
	dir, g := runReferenceModel(t, "google/siglip2-base-patch16-224")
	checkEncoder(t, configurePlugin[plugins.Encoder](siglip2.Plugin, plugins.Options{"source": dir}), g, "90x131")
}

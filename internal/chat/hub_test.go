//go:build hub

package chat

import (
	"testing"

	"sketchlab/engine/hub"
)

func TestPublishedTemplatesMatchTransformers(t *testing.T) {
	for id, cases := range readGolden(t, "hub.json") {
		t.Run(id, func(t *testing.T) {
			dir, err := hub.Model(t.Context(), id, nil)
			if err != nil {
				t.Fatal(err)
			}
			template, err := Load(dir)
			if err != nil {
				t.Fatal(err)
			}
			checkPrompts(t, template, cases)
		})
	}
}

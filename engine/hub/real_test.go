//go:build hub

package hub

import (
	"testing"

	"sketchlab/engine/weights"
)

func TestModelDownloadsFromRealHub(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	dir, err := Model(t.Context(), "facebook/dinov2-small", nil)
	requireNoError(t, err)
	c, err := weights.Open(dir)
	requireNoError(t, err)
	defer c.Close()
	if !c.Has("embeddings.cls_token") {
		t.Errorf("the checkpoint holds %v", c.Names())
	}
}

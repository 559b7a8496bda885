//go:build hub

package picture

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// The photographs show one scene, but each has its orientation's number on it.
func TestOpenAppliesEveryEXIFOrientation(t *testing.T) {
	shared := os.Getenv("SKETCHLAB_SHARED")
	if shared == "" {
		t.Skip("SKETCHLAB_SHARED is not set")
	}
	thumbnail := func(orientation int) *RGB {
		p := mustOpen(t, filepath.Join(shared, "data", "exif", fmt.Sprintf("Landscape_%d.jpg", orientation)))
		if p.Width < p.Height {
			t.Errorf("orientation %d gives %dx%d", orientation, p.Width, p.Height)
		}
		return p.Resize(4, 4, Bilinear)
	}
	expected := thumbnail(1)
	for orientation := 2; orientation <= 8; orientation++ {
		assertNear(t, thumbnail(orientation), expected, 5)
	}
}

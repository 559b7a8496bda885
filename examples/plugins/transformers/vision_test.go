//go:build python

package transformers

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"sketchlab/plugins/conformance"
)

func TestConformance(t *testing.T) {
	for _, source := range []string{"../dinov2/testdata/tiny", "../../../testdata/models/siglip"} {
		t.Run(filepath.Base(source), func(t *testing.T) { checkConformance(t, source) })
	}
}

// checkConformance tests the plugin on a model, with the checkout's own SDK.
func checkConformance(t *testing.T, source string) {
	t.Setenv("PYTHONPATH", "../../../plugins/python/src")
	conformance.Test(t, map[string]any{"source": source}, cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), "vision.py")
}

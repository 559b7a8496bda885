//go:build hub && python

package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestSmallMatchesTransformers(t *testing.T) {
	const source = "facebook/dinov2-small"
	python := cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3")
	golden := filepath.Join(t.TempDir(), "golden.safetensors")
	if out, err := exec.Command(python, "../../../scripts/golden/dinov2.py", source, golden).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	compareWithGolden(t, source, golden, 0, 98)
}

//go:build python

package weights

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestPythonReadsAndWritesBack(t *testing.T) {
	const script = `
import sys
from safetensors.torch import load_file, save_file
save_file({name: 2 * t for name, t in load_file(sys.argv[1]).items()}, sys.argv[2])`
	dir := writeTempDir(t, map[string]string{"in": string(encodeSampleFile(t))})
	python := cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3")
	if out, err := exec.Command(python, "-c", script, filepath.Join(dir, "in"), filepath.Join(dir, SingleFileName)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	c, err := Open(dir)
	requireNoError(t, err)
	defer c.Close()
	for name, original := range newSampleTensors() {
		actual, err := c.Tensor(name)
		requireNoError(t, err)
		expected := original.Float32s()
		for i := range expected {
			expected[i] *= 2
		}
		if actual.Type != original.Type || !slices.Equal(actual.Shape, original.Shape) || !slices.Equal(actual.Float32s(), expected) {
			t.Errorf("%s: got %v from %v", name, actual, original)
		}
	}
}

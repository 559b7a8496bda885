package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
	"sketchlab/plugins/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m, plugin) }

func TestConformance(t *testing.T) { conformance.Test(t, map[string]any{"source": "testdata/tiny"}) }

func TestMatchesTransformers(t *testing.T) {
	compareWithGolden(t, "testdata/tiny", "testdata/golden.safetensors", 0, 28)
}

// compareWithGolden checks a checkpoint, at each size, against what scripts/golden/dinov2.py wrote.
func compareWithGolden(t *testing.T, source, goldenPath string, sizes ...int) {
	golden := must(weights.OpenFile(goldenPath))
	defer golden.Close()
	names := []string{"37x23.png", "90x131.png"}
	var images []*picture.RGB
	for _, name := range names {
		images = append(images, must(picture.Open(filepath.Join("../../../testdata/models/pictures", name))))
	}
	for _, size := range sizes {
		encoder := must(plugin.New(plugins.Options{"source": source, "size": size})).(plugins.Encoder)
		features := must(encoder.Encode(images))
		for i, name := range names {
			got := slices.Concat(features[i].Summary, features[i].Tokens.Data)
			expected := must(golden.Tensor(fmt.Sprintf("%d/%s", size, name))).Float32s()
			if len(got) != len(expected) {
				t.Fatalf("size %d, %s: %d values, expected %d", size, name, len(got), len(expected))
			}
			var maxError, largest float64
			for j, w := range expected {
				maxError = max(maxError, math.Abs(float64(got[j]-w)))
				largest = max(largest, math.Abs(float64(w)))
			}
			t.Logf("size %d, %s: values up to %.3g differ by at most %.2g", size, name, largest, maxError)
			if !(maxError <= 1e-4*largest) {
				t.Fail()
			}
		}
	}
}

func TestInvalidOptionsAreRejected(t *testing.T) {
	for _, test := range []struct {
		source   string
		size     int
		expected string
	}{
		{"testdata/tiny", 30, "size must be 0 or a positive multiple of the patch size, 4, not 30"},
		{"../../../testdata/models/clip", 0, `model_type "clip" is not supported here`},
	} {
		_, err := plugin.New(plugins.Options{"source": test.source, "size": test.size})
		if err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("got %v, expected %s", err, test.expected)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

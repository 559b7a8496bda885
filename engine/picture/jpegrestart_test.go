package picture

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// scripts/golden/jpeg_restarts.sh writes the files. Those in a directory have the same
// coefficients.

func TestRestartMarkersDoNotChangePixels(t *testing.T) {
	for _, path := range mustGlob(t, "testdata/restart/*/*.jpg") {
		t.Run(path, func(t *testing.T) {
			assertNear(t, mustOpen(t, path), mustOpen(t, filepath.Join(filepath.Dir(path), "baseline.jpeg")), 0)
		})
	}
}

func TestCorruptRestartIntervalsDoNotPanic(t *testing.T) {
	data, err := os.ReadFile("testdata/restart/2x2/separate-dc.jpg")
	if err != nil {
		t.Fatal(err)
	}
	size, _, err := decodeHeader(data)
	if err != nil {
		t.Fatal(err)
	}
	for i := 2; i < len(data); i++ {
		corrupt := slices.Clone(data)
		corrupt[i] ^= byte(1 << (i % 8))
		removeRestarts(corrupt, size.Max)
		if _, err := Decode(data[:i]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", i, len(data))
		}
	}
}

package featurecache

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sketchlab/engine/picture"
)

func TestEvictionKeepsUserFiles(t *testing.T) {
	dir := t.TempDir()
	const limit = 2000
	names := []string{"vit.features", strings.Repeat("0", 32) + "-1.features"}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, 2*limit), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, fingerprint := range []string{"evicted", "kept"} {
		countCacheMisses(t, openStore(t, dir, limit, fingerprint), newPixelImages(0, 15), Unpooled)
	}
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
	if count := countCacheMisses(t, openStore(t, dir, limit, "kept"), newPixelImages(0, 15), Unpooled); count != 0 {
		t.Errorf("encoded %d images again, expected 0: a user's files must not count towards the limit", count)
	}
}

// An unreadableImage has the key of a pixelImage, and fails to be read.
type unreadableImage struct{ pixelImage }

func (unreadableImage) Decode() (*picture.RGB, error) { return nil, os.ErrDeadlineExceeded }

func TestReadErrorIsNotStored(t *testing.T) {
	dir := t.TempDir()
	_, err := openStore(t, dir, 1<<20, "counting").GetFeatures(&countingEncoder{}, []picture.Source{unreadableImage{7}}, Unpooled)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("error is %v, expected the read error", err)
	}
	if count := countCacheMisses(t, openStore(t, dir, 1<<20, "counting"), newPixelImages(7, 8), Unpooled); count != 1 {
		t.Errorf("encoded %d images, expected 1", count)
	}
}

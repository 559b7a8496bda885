package featurecache

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A pixelImage is an image of one pixel, whose value is also its key.
type pixelImage uint8

const (
	undecodable pixelImage = 254
	unencodable pixelImage = 255
)

func (d pixelImage) Key() picture.Key { return picture.Key{byte(d)} }

func (d pixelImage) Decode() (*picture.RGB, error) {
	if d == undecodable {
		return nil, errors.New("not an image")
	}
	return &picture.RGB{Width: 1, Height: 1, Pix: []uint8{uint8(d), 0, 0}}, nil
}

func newPixelImages(from, to int) []picture.Source {
	var images []picture.Source
	for d := from; d < to; d++ {
		images = append(images, pixelImage(d))
	}
	return images
}

// A countingEncoder maps pixel value v to the six tokens (v, 0) to (v, 5), and counts the
// images.
type countingEncoder struct{ imageCount int }

func (r *countingEncoder) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	var features []plugins.Features
	for _, p := range images {
		if pixelImage(p.Pix[0]) == unencodable {
			return nil, errors.New("too narrow")
		}
		tokens := engine.Matrix{Cols: 2}
		for i := range 6 {
			tokens.Append([]float32{float32(p.Pix[0]), float32(i)})
		}
		features = append(features, plugins.Features{Tokens: tokens, Grid: plugins.Grid{Rows: 2, Cols: 3}, Summary: []float32{-1, -2}})
		r.imageCount++
	}
	return features, nil
}

func openStore(t testing.TB, dir string, limit int64, fingerprint string, lengths ...int) *Store {
	t.Helper()
	cache := New(dir, limit)
	t.Cleanup(func() { cache.Close() })
	store, err := cache.OpenStore(fingerprint, lengths)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// countCacheMisses checks the features of images, and returns how many had to be encoded.
func countCacheMisses(t testing.TB, s *Store, images []picture.Source, length int) int {
	t.Helper()
	var encoder countingEncoder
	features, err := s.GetFeatures(&encoder, images, length)
	if err != nil {
		t.Error(err)
	}
	for i, f := range features {
		if got, expected := f.Tokens.Data[0], float32(images[i].(pixelImage)); got != expected {
			t.Errorf("image %d has the features of pixel value %v, expected %v", i, got, expected)
		}
	}
	return encoder.imageCount
}

func statShards(t *testing.T, dir string) (paths []string, size int64) {
	t.Helper()
	paths, _ = filepath.Glob(filepath.Join(dir, "*"+shardSuffix))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		size += info.Size()
	}
	return paths, size
}

func TestPooling(t *testing.T) {
	for length, expected := range map[int][]float32{
		Unpooled: {7, 0, 7, 1, 7, 2, 7, 3, 7, 4, 7, 5},
		1:        {-1, -2},
		2:        {7, 1, 7, 4},
		4:        {7, 0, 7, 1.5, 7, 3, 7, 4.5},
	} {
		dir := t.TempDir()
		for _, state := range []string{"cold", "warm"} {
			got, err := openStore(t, dir, 1<<20, "counting").GetFeatures(&countingEncoder{}, newPixelImages(7, 8), length)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(expected, got[0].Tokens.Data); diff != "" {
				t.Errorf("length %d, %s (-expected +got):\n%s", length, state, diff)
			}
			if length == Unpooled && got[0].Grid != (plugins.Grid{Rows: 2, Cols: 3}) {
				t.Errorf("%s cache: got grid %v, expected 2×3", state, got[0].Grid)
			}
		}
	}
}

func TestExcessiveLengthFailsOnlyWhenRequested(t *testing.T) {
	store := openStore(t, t.TempDir(), 1<<20, "counting", 2, 7)
	countCacheMisses(t, store, newPixelImages(0, 3), 2)
	if _, err := store.GetFeatures(&countingEncoder{}, newPixelImages(0, 3), 7); err == nil || !strings.Contains(err.Error(), "6 features to 7 tokens") {
		t.Errorf("got %v, expected a pooling error", err)
	}
}

func TestEachImageIsEncodedOnce(t *testing.T) {
	dir := t.TempDir()
	images := append(newPixelImages(0, 100), newPixelImages(0, 100)...)
	if n := countCacheMisses(t, openStore(t, dir, 1<<20, "counting", 2, 3), images, 2); n != 100 {
		t.Errorf("encoded %d images, expected 100", n)
	}
	if n := countCacheMisses(t, openStore(t, dir, 1<<20, "counting"), images, 3); n != 0 {
		t.Errorf("encoded %d images again for the second length", n)
	}
	if n := countCacheMisses(t, openStore(t, dir, 1<<20, "another"), images, 3); n != 100 {
		t.Errorf("another encoder encoded %d images, expected 100", n)
	}
}

func TestCorruptRecordsAreRecomputedOnce(t *testing.T) {
	const size = headerSize + 16
	for name, test := range map[string]struct {
		corrupt      func([]byte) []byte
		corruptCount int
	}{
		"features":  {func(b []byte) []byte { b[3*size+headerSize]++; return b }, 1},
		"header":    {func(b []byte) []byte { b[8*size+36]++; return b }, 2},
		"truncated": {func(b []byte) []byte { return b[:len(b)-1] }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			countCacheMisses(t, openStore(t, dir, 1<<20, "counting"), newPixelImages(0, 10), 2)
			paths, _ := statShards(t, dir)
			data, _ := os.ReadFile(paths[0])
			if err := os.WriteFile(paths[0], test.corrupt(data), 0o644); err != nil {
				t.Fatal(err)
			}
			for _, expected := range []int{test.corruptCount, 0} {
				if n := countCacheMisses(t, openStore(t, dir, 1<<20, "counting"), newPixelImages(0, 10), 2); n != expected {
					t.Errorf("encoded %d images, expected %d", n, expected)
				}
			}
		})
	}
}

func TestSizeLimit(t *testing.T) {
	const limit = 100 * int64(headerSize+16)
	dir := t.TempDir()
	userFile := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(userFile, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	countCacheMisses(t, openStore(t, dir, limit, "old"), newPixelImages(0, 80), 2)
	store := openStore(t, dir, limit, "new")
	countCacheMisses(t, store, newPixelImages(0, 200), 2)
	if _, size := statShards(t, dir); size > limit {
		t.Errorf("the cache holds %d bytes, expected at most %d", size, limit)
	}
	if n := countCacheMisses(t, store, newPixelImages(0, 200), 2); n != 100 {
		t.Errorf("a second cycle encoded %d images, expected the 100 that do not fit", n)
	}
	if _, err := os.Stat(userFile); err != nil {
		t.Error(err)
	}
}

func TestCachesShareDirectory(t *testing.T) {
	dir := t.TempDir()
	var group sync.WaitGroup
	for i := range 2 {
		store := openStore(t, dir, 1<<20, "counting")
		group.Go(func() { countCacheMisses(t, store, newPixelImages(50*i, 50*i+100), 2) })
	}
	group.Wait()
	if n := countCacheMisses(t, openStore(t, dir, 1<<20, "counting"), newPixelImages(0, 150), 2); n != 0 {
		t.Errorf("encoded %d images that were stored", n)
	}
}

func TestImageErrorHasIndex(t *testing.T) {
	for _, invalid := range []pixelImage{undecodable, unencodable} {
		_, err := openStore(t, t.TempDir(), 1<<20, "counting").GetFeatures(&countingEncoder{}, []picture.Source{pixelImage(1), pixelImage(1), invalid, pixelImage(2)}, 2)
		if imageErr, ok := errors.AsType[*ImageError](err); !ok || imageErr.Index != 2 {
			t.Errorf("pixel value %d: got %#v, expected an error for image 2", invalid, err)
		}
	}
}

func BenchmarkRead64(b *testing.B) {
	store := openStore(b, b.TempDir(), 1<<20, "counting")
	images := newPixelImages(0, 64)
	countCacheMisses(b, store, images, Unpooled)
	for b.Loop() {
		countCacheMisses(b, store, images, Unpooled)
	}
}

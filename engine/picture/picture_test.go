package picture

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/mutate"
)

func mustOpen(t testing.TB, path string) *RGB {
	t.Helper()
	p, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func mustGlob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no files match %s", pattern)
	}
	return paths
}

func assertNear(t *testing.T, got, expected *RGB, levels int) {
	t.Helper()
	if got.Width != expected.Width || got.Height != expected.Height {
		t.Fatalf("size = %dx%d, expected %dx%d", got.Width, got.Height, expected.Width, expected.Height)
	}
	maxError := 0
	for i, v := range got.Pix {
		maxError = max(maxError, int(max(v, expected.Pix[i])-min(v, expected.Pix[i])))
	}
	if maxError > levels {
		t.Errorf("differs by %d levels, expected at most %d", maxError, levels)
	}
}

func TestDecodeMatchesPillow(t *testing.T) {
	for _, expected := range mustGlob(t, "testdata/decode/*.want") {
		path := strings.TrimSuffix(expected, ".want")
		t.Run(filepath.Base(path), func(t *testing.T) {
			levels := 1 // the rounding of alpha and of 16 bits
			if strings.HasSuffix(path, ".jpg") || strings.Contains(path, "lossy") {
				levels = 3 // and of the inverse DCT and the color conversion
			}
			assertNear(t, mustOpen(t, path), mustOpen(t, expected), levels)
		})
	}
}

func TestDecodeRejectsInvalidFiles(t *testing.T) {
	file := New(40, 40).PNG()
	for _, c := range []struct{ data, expected string }{
		{"", "not a PNG"},
		{"<html>", "not a PNG"},
		{string(file[:20]), "cannot decode"},
		{string(file[:len(file)-20]), "cannot decode"},
		{"GIF89a\xff\xff\xff\xff\x00\x00\x00", "65535x65535 pixels"},
		{"GIF89a\x00\x00\x00\x00\x00\x00\x00", "no pixels"},
	} {
		if _, err := Decode([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("Decode(%.16q) = %v, expected %q", c.data, err, c.expected)
		}
	}
}

func TestDecodeOffsetsGIFFrame(t *testing.T) {
	palette := color.Palette{color.Black, color.White}
	frame := image.NewPaletted(image.Rect(1, 0, 2, 1), palette)
	var file bytes.Buffer
	err := gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{frame}, Delay: []int{0}, Config: image.Config{Width: 3, Height: 1}})
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	assertNear(t, got, &RGB{3, 1, []uint8{255, 255, 255, 0, 0, 0, 255, 255, 255}}, 0)
}

func FuzzDecode(f *testing.F) {
	paths, _ := filepath.Glob("testdata/decode/exif-6.*")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, corrupt := range mutate.Generate(data, 50) {
			f.Add(corrupt)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := Decode(data); err == nil && len(p.Pix) != p.Width*p.Height*3 {
			t.Errorf("%dx%d has %d bytes", p.Width, p.Height, len(p.Pix))
		}
	})
}

func TestResizeEqualsTorchvision(t *testing.T) {
	noise := mustOpen(t, "testdata/noise.png")
	filters := map[string]Filter{"bilinear": Bilinear, "bicubic": Bicubic, "lanczos": Lanczos}
	for _, path := range mustGlob(t, "testdata/resize/*.png") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			name, _, _ := strings.Cut(filepath.Base(path), " ")
			expected := mustOpen(t, path)
			assertNear(t, noise.Resize(expected.Width, expected.Height, filters[name]), expected, 0)
		})
	}
	if noise.Resize(noise.Width, noise.Height, Lanczos) != noise {
		t.Error("resizing to the same size made a copy")
	}
}

// Sizes on both sides of a vector's width, and one that is large enough for bands.
func TestResizeMatchesPortable(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, size := range [][4]int{{1, 1, 7, 3}, {9, 2, 1, 1}, {5, 7, 6, 20}, {37, 41, 11, 13}, {300, 200, 32, 3}, {1001, 701, 997, 350}} {
		for _, f := range []Filter{Bilinear, Bicubic, Lanczos} {
			p, intermediate, expected := New(size[0], size[1]), New(size[2], size[1]), New(size[2], size[3])
			_, _ = random.Read(p.Pix)
			windows, shift := f.computeWindows(p.Width, expected.Width)
			for y := range p.Height {
				convolveRow(intermediate.row(y), p.row(y), windows, shift)
			}
			windows, shift = f.computeWindows(p.Height, expected.Height)
			stride := expected.Width * 3
			for y, w := range windows {
				convolveColumns(expected.row(y), intermediate.Pix[w.first*stride:], stride, w.weights, shift, make([]int32, stride))
			}
			assertNear(t, p.Resize(expected.Width, expected.Height, f), expected, 0)
		}
	}
}

func TestFilterFromPIL(t *testing.T) {
	for code, expected := range []Filter{0, Lanczos, Bilinear, Bicubic, 0} {
		if got, err := FilterFromPIL(code); got != expected || (err != nil) != (expected == 0) {
			t.Errorf("FilterFromPIL(%d) = %v, %v; expected %v", code, got, err, expected)
		}
	}
}

func TestFitGrid(t *testing.T) {
	data, err := os.ReadFile("testdata/grids.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases [][6]int
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	cases = append(cases, [6]int{10, 100, 0, 1 << 20, 28, 112}) // transformers gives a width of 0
	for _, c := range cases {
		if w, h, err := FitGrid(c[0], c[1], 28, c[2], c[3]); err != nil || w != c[4] || h != c[5] {
			t.Errorf("FitGrid%v = %d, %d, %v; expected %v", c[:4], w, h, err, c[4:])
		}
	}
	if _, _, err := FitGrid(2, 401, 28, 0, 1<<20); err == nil || !strings.Contains(err.Error(), "2x401") {
		t.Errorf("aspect ratio above 200: got %v, expected an error with the size", err)
	}
}

// newRampImage returns an image whose bytes count up.
func newRampImage(width, height int) *RGB {
	p := New(width, height)
	for i := range p.Pix {
		p.Pix[i] = uint8(i)
	}
	return p
}

func TestPatches(t *testing.T) {
	got := newRampImage(5, 5).Patches(2, Normalization{Scale: 2, Mean: [3]float32{0, 2, 4}, Std: [3]float32{2, 1, -2}})
	// The second patch has pixels 2, 3, 7 and 8.
	expected := []float32{6, 9, 21, 24, 12, 18, 42, 48, -6, -9, -21, -24}
	if got.Rows != 4 || !slices.Equal(got.Row(1), expected) || got.Row(2)[0] != 30 {
		t.Errorf("patches = %v, expected 4, the second %v", got, expected)
	}
}

func TestCrop(t *testing.T) {
	assertNear(t, newRampImage(3, 3).Crop(1, 1, 1, 2), &RGB{1, 2, []uint8{12, 13, 14, 21, 22, 23}}, 0)
}

func TestSourceKeysIdentifyContent(t *testing.T) {
	p := newRampImage(3, 2)
	got, err := Encoded(p.PNG()).Decode()
	if err != nil {
		t.Fatal(err)
	}
	if got.Key() != p.Key() {
		t.Error("an image has a different key after saving and decoding")
	}
	if p.Key() == newRampImage(2, 3).Key() || Encoded(p.PNG()).Key() == Encoded(New(3, 2).PNG()).Key() {
		t.Error("different images share a key")
	}
}

func ExampleFitGrid() {
	fmt.Println(FitGrid(1920, 1080, 28, 4*28*28, 256*28*28))
	// Output: 588 336 <nil>
}

func BenchmarkResize(b *testing.B) {
	p := newRampImage(1800, 1200)
	for b.Loop() {
		p.Resize(672, 448, Bicubic)
	}
}

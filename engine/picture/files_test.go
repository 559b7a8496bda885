package picture

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func encodePNG(t *testing.T, m image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func mustDecode(t *testing.T, decode func([]byte) (*RGB, error), m image.Image) *RGB {
	t.Helper()
	p, err := decode(encodePNG(t, m))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestDecodeCompositesOrDropsAlpha(t *testing.T) {
	transparent, one := color.NRGBA{10, 20, 30, 0}, image.Rect(0, 0, 1, 1)
	for _, m := range []image.Image{
		&image.NRGBA{Pix: []uint8{10, 20, 30, 0}, Stride: 4, Rect: one},
		&image.NRGBA64{Pix: []uint8{10, 10, 20, 20, 30, 30, 0, 0}, Stride: 8, Rect: one},
		image.NewPaletted(one, color.Palette{transparent}),
	} {
		assertNear(t, mustDecode(t, Decode, m), &RGB{1, 1, []uint8{255, 255, 255}}, 0)
		assertNear(t, mustDecode(t, DecodeOpaque, m), &RGB{1, 1, []uint8{10, 20, 30}}, 0)
	}
}

func TestSixteenBitRampKeepsEveryLevel(t *testing.T) {
	m := image.NewGray16(image.Rect(0, 0, 256, 1))
	for x := range 256 {
		m.SetGray16(x, 0, color.Gray16{Y: uint16(x * 257)})
	}
	if levels := slices.Compact(mustDecode(t, Decode, m).Pix); len(levels) != 256 || !slices.IsSorted(levels) {
		t.Errorf("got levels %v, expected 256 ascending ones", levels)
	}
}

func TestOpenIgnoresFileExtension(t *testing.T) {
	path := filepath.Join(t.TempDir(), "really-a-png.jpg")
	if err := os.WriteFile(path, newRampImage(3, 2).PNG(), 0o644); err != nil {
		t.Fatal(err)
	}
	assertNear(t, mustOpen(t, path), newRampImage(3, 2), 0)
}

func TestFitGridHandlesExtremeSizes(t *testing.T) {
	const token = 28
	for _, c := range []struct {
		name               string
		size, grid         image.Point
		minCount, maxCount int // of tokens
	}{
		{"1x1", image.Pt(1, 1), image.Pt(2, 2), 4, 20},
		{"a side under one token", image.Pt(10, 100), image.Pt(1, 4), 1, 20},
		{"31x639", image.Pt(31, 639), image.Pt(1, 20), 4, 20},
		{"8K", image.Pt(7680, 4320), image.Pt(21, 12), 4, 256},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := image.NewPaletted(image.Rectangle{Max: c.size}, color.Palette{color.Gray{Y: 99}})
			p := mustDecode(t, Decode, m)
			width, height, err := FitGrid(p.Width, p.Height, token, c.minCount*token*token, c.maxCount*token*token)
			if err != nil || image.Pt(width, height) != c.grid.Mul(token) {
				t.Fatalf("got size %dx%d and error %v, expected %v", width, height, err, c.grid.Mul(token))
			}
			assertNear(t, p.Resize(width, height, Bicubic), &RGB{width, height, bytes.Repeat([]byte{99}, width*height*3)}, 0)
		})
	}
}

package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"os"

	// The formats that image.Decode recognizes.
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"

	// Those that the standard library lacks.
	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// MaxPixels is the pixel count of the largest image that is decoded. It admits four 8K frames, and
// guards against decompression bombs.
const MaxPixels = 1 << 27

// maxFileSize holds MaxPixels without compression, at 8 bytes each.
const maxFileSize = 1 << 30

// ReadFile returns the contents of an image file, or an error if it exceeds the size limit.
func ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s: the file has %d MiB, more than the image size limit of %d MiB", path, info.Size()>>20, maxFileSize>>20)
	}
	return os.ReadFile(path)
}

// Open decodes the image in a file.
func Open(path string) (*RGB, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	p, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Check reads only the header of an image file, and returns the error that [Decode] would give for
// it.
func Check(data []byte) error {
	_, _, err := decodeHeader(data)
	return err
}

// Decode reads a PNG, JPEG, GIF, WebP, BMP or TIFF file. It applies the EXIF orientation,
// composites transparency over white and scales 16 bits to 8. For an animated GIF it returns the
// first frame.
func Decode(data []byte) (*RGB, error) { return decode(data, false) }

// DecodeOpaque is like [Decode], but discards the alpha channel, as Pillow's conversion to RGB
// does.
func DecodeOpaque(data []byte) (*RGB, error) { return decode(data, true) }

func decode(data []byte, opaque bool) (*RGB, error) {
	size, format, err := decodeHeader(data)
	if err != nil {
		return nil, err
	}
	encoded := data
	if format == "jpeg" {
		encoded = removeRestarts(data, size.Max)
	}
	m, _, err := image.Decode(bytes.NewReader(encoded))
	if err != nil {
		return nil, fmt.Errorf("cannot decode the image: %w", err)
	}
	if opaque {
		dropAlpha(m)
	}
	return compositeOverWhite(m, size, format).applyOrientation(readOrientation(data, format)), nil
}

func decodeHeader(data []byte) (size image.Rectangle, format string, err error) {
	c, format, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case errors.Is(err, image.ErrFormat):
		err = errors.New("not a PNG, JPEG, GIF, WebP, BMP or TIFF image")
	case err != nil:
		err = fmt.Errorf("cannot decode the image: %w", err)
	case c.Width < 1 || c.Height < 1:
		err = errors.New("the image has no pixels")
	case c.Width > MaxPixels/c.Height:
		err = fmt.Errorf("the image has %dx%d pixels, more than the limit of %d", c.Width, c.Height, MaxPixels)
	}
	return image.Rect(0, 0, c.Width, c.Height), format, err
}

func dropAlpha(m image.Image) {
	fill := func(pix []uint8, first, stride int) {
		for i := first; i < len(pix); i += stride {
			pix[i] = 255
		}
	}
	switch m := m.(type) {
	case *image.NRGBA:
		fill(m.Pix, 3, 4)
	case *image.NRGBA64:
		fill(m.Pix, 6, 8)
		fill(m.Pix, 7, 8)
	case *image.NYCbCrA:
		fill(m.A, 0, 1)
	case *image.Paletted:
		for i, c := range m.Palette {
			c := color.NRGBAModel.Convert(c).(color.NRGBA)
			m.Palette[i] = color.NRGBA{c.R, c.G, c.B, 255}
		}
	}
}

// compositeOverWhite draws m on a white canvas, which only a GIF's frame may fail to cover.
func compositeOverWhite(m image.Image, canvas image.Rectangle, format string) *RGB {
	switch m := m.(type) {
	case *image.YCbCr:
		if format == "webp" {
			return convertYCbCr(m, studioRange)
		}
		return convertYCbCr(m, fullRange)
	case *image.NYCbCrA: // lossy WebP with transparency
		p := convertYCbCr(&m.YCbCr, studioRange)
		for y := range p.Height {
			row := p.row(y)
			for i, v := range row {
				row[i] = blendWithWhite(v, m.A[y*m.AStride+i/3])
			}
		}
		return p
	case *image.Paletted:
		if m.Rect == canvas {
			return convertPaletted(m)
		}
	}

	// One row at a time, to avoid a third copy of a large image in memory.
	p := New(canvas.Dx(), canvas.Dy())
	forEachBand(p.Height, p.Width, func(top, bottom int) {
		line := image.NewRGBA(image.Rect(0, 0, p.Width, 1))
		for y := top; y < bottom; y++ {
			clear(line.Pix)
			draw.Draw(line, line.Rect, m, image.Pt(0, y), draw.Src)
			for src, dst := line.Pix, p.row(y); len(src) >= 4 && len(dst) >= 3; src, dst = src[4:], dst[3:] {
				white := 255 - src[3] // the colors are premultiplied
				dst[0], dst[1], dst[2] = src[0]+white, src[1]+white, src[2]+white
			}
		}
	})
	return p
}

func convertPaletted(m *image.Paletted) *RGB {
	var colors [256][3]uint8
	for i, c := range m.Palette[:min(len(m.Palette), len(colors))] {
		c := color.NRGBAModel.Convert(c).(color.NRGBA)
		colors[i] = [3]uint8{blendWithWhite(c.R, c.A), blendWithWhite(c.G, c.A), blendWithWhite(c.B, c.A)}
	}
	p := New(m.Rect.Dx(), m.Rect.Dy())
	for y := range p.Height {
		row := p.row(y)
		for x, index := range m.Pix[y*m.Stride:][:p.Width] {
			*(*[3]uint8)(row[x*3:]) = colors[index]
		}
	}
	return p
}

func blendWithWhite(v, alpha uint8) uint8 {
	return uint8((int(v)*int(alpha)+127)/255) + (255 - alpha)
}

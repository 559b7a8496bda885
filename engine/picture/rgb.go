// Package picture decodes images and preprocesses them for vision encoders.
package picture

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/png"
	"runtime"

	"sketchlab/engine/parallel"
)

// RGB is an image with 8 bits per channel and no pending orientation. Functions in this package
// never modify one, and may return their argument if the operation is the identity.
type RGB struct {
	Width, Height int
	Pix           []uint8 // [Height, Width, 3]
}

// New returns a black image.
func New(width, height int) *RGB {
	return &RGB{width, height, make([]uint8, width*height*3)}
}

func (p *RGB) row(y int) []uint8 { return p.Pix[y*p.Width*3 : (y+1)*p.Width*3] }

// minBandPixels is the approximate minimum work per goroutine.
const minBandPixels = 1 << 18

// forEachBand splits rows, each of which touches about width pixels, across the cores.
func forEachBand(rows, width int, work func(top, bottom int)) {
	n := max(min(runtime.GOMAXPROCS(0), rows*width/minBandPixels), 1)
	parallel.For(n, func(i int) { work(rows*i/n, rows*(i+1)/n) })
}

// Crop returns the rectangle whose top left corner is (x, y). It must be inside p.
func (p *RGB) Crop(x, y, width, height int) *RGB {
	if x < 0 || y < 0 || x+width > p.Width || y+height > p.Height {
		panic(fmt.Sprintf("picture: crop %dx%d at (%d, %d) is outside a %dx%d image", width, height, x, y, p.Width, p.Height))
	}
	out := New(width, height)
	for i := range height {
		copy(out.row(i), p.row(y + i)[x*3:])
	}
	return out
}

// PNG returns p, which must not be empty, as a PNG file.
func (p *RGB) PNG() []byte {
	m := image.NewRGBA(image.Rect(0, 0, p.Width, p.Height))
	for i := range p.Width * p.Height {
		copy(m.Pix[i*4:], p.Pix[i*3:i*3+3])
		m.Pix[i*4+3] = 255
	}
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// A Key identifies an image by its content.
type Key [32]byte

// A Source is an image that need not be in memory. Cached features are looked up by its key, so
// most are never decoded twice. Its methods are safe for concurrent use.
type Source interface {
	Key() Key
	Decode() (*RGB, error)
}

// Key implements [Source]. It hashes the pixels on every call.
func (p *RGB) Key() Key {
	h := sha256.New()
	fmt.Fprintf(h, "rgb %d %d\n", p.Width, p.Height)
	h.Write(p.Pix)
	return Key(h.Sum(nil))
}

// Decode implements [Source] by returning p.
func (p *RGB) Decode() (*RGB, error) { return p, nil }

// Encoded returns the source for the contents of an image file. It retains data.
func Encoded(data []byte) Source { return &encodedSource{sha256.Sum256(data), data} }

type encodedSource struct {
	key  Key
	data []byte
}

func (e *encodedSource) Key() Key              { return e.key }
func (e *encodedSource) Decode() (*RGB, error) { return Decode(e.data) }

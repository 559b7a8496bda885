package quickdraw

import (
	"bytes"
	"image/color"
	"math"
	"math/rand/v2"

	css "golang.org/x/image/colornames"

	"sketchlab/engine/picture"
)

const (
	// maxExtent is the size that a larger drawing is scaled down to.
	maxExtent                      = 224
	minStrokeWidth, maxStrokeWidth = 4, 8
)

// A palette is a gray level for the background, and stroke colors that contrast with it.
type palette struct {
	background   uint8
	strokeColors []color.RGBA
}

var palettes = [...]palette{
	{255, []color.RGBA{css.Black, css.Blue, css.Green, css.Red, css.Purple, css.Navy, css.Maroon, css.Indigo, css.Crimson}},
	{0, []color.RGBA{css.White, css.Orange, css.Pink, css.Yellow, css.Cyan, css.Violet, css.Turquoise, css.Gold, css.Coral, css.Chartreuse, css.Salmon}},
}

// Paint rasterizes one drawing from source or, with probability ½, two.
func Paint(source Source, r *rand.Rand) (*picture.RGB, error) {
	p := palettes[r.IntN(len(palettes))]
	images := make([]*picture.RGB, 1+r.IntN(2))
	for i := range images {
		drawing, err := source(r)
		if err != nil {
			return nil, err
		}
		images[i] = p.rasterizeDrawing(drawing, r)
	}
	if len(images) == 2 {
		return p.concatenateImages(images[0], images[1]), nil
	}
	return images[0], nil
}

func (p palette) newCanvas(width, height int) *picture.RGB {
	return &picture.RGB{Width: width, Height: height, Pix: bytes.Repeat([]byte{p.background}, 3*width*height)}
}

func (p palette) rasterizeDrawing(d Drawing, r *rand.Rand) *picture.RGB {
	low, high := d.computeBounds()
	downscale := max(1, (high.X-low.X)/maxExtent, (high.Y-low.Y)/maxExtent)
	// padExtent pads an extent, which for a straight line is the stroke width.
	padExtent := func(extent float64) (side int, start float64) {
		contentSize := max(extent/downscale, 2*maxStrokeWidth)
		pad := sampleUniform(r, contentSize/6, contentSize/5)
		return int(contentSize + 2*pad), sampleUniform(r, pad/2, 3*pad/2) + (contentSize-extent/downscale)/2
	}
	width, left := padExtent(high.X - low.X)
	height, top := padExtent(high.Y - low.Y)
	toCanvas := func(point Point) Point {
		return Point{left + (point.X-low.X)/downscale, top + (point.Y-low.Y)/downscale}
	}

	canvas := p.newCanvas(width, height)
	for _, stroke := range d {
		strokeColor := p.strokeColors[r.IntN(len(p.strokeColors))]
		for i := range max(1, len(stroke)-1) {
			strokeWidth := minStrokeWidth + r.IntN(maxStrokeWidth-minStrokeWidth+1)
			drawLine(canvas, toCanvas(stroke[i]), toCanvas(stroke[min(i+1, len(stroke)-1)]), float64(strokeWidth)/2, strokeColor)
		}
	}
	return canvas
}

func (d Drawing) computeBounds() (low, high Point) {
	low, high = d[0][0], d[0][0]
	for _, stroke := range d {
		for _, point := range stroke {
			low, high = Point{min(low.X, point.X), min(low.Y, point.Y)}, Point{max(high.X, point.X), max(high.Y, point.Y)}
		}
	}
	return low, high
}

// drawLine colors the pixels whose centers are within radius of the segment from a to b.
func drawLine(p *picture.RGB, a, b Point, radius float64, strokeColor color.RGBA) {
	dx, dy := b.X-a.X, b.Y-a.Y
	inverseSquaredLength := 1 / max(dx*dx+dy*dy, 1e-9)
	left, right := max(0, int(min(a.X, b.X)-radius)), min(p.Width-1, int(max(a.X, b.X)+radius))
	top, bottom := max(0, int(min(a.Y, b.Y)-radius)), min(p.Height-1, int(max(a.Y, b.Y)+radius))
	for row := top; row <= bottom; row++ {
		for col := left; col <= right; col++ {
			x, y := float64(col)+0.5-a.X, float64(row)+0.5-a.Y
			projection := min(max((x*dx+y*dy)*inverseSquaredLength, 0), 1)
			x, y = x-projection*dx, y-projection*dy
			if x*x+y*y <= radius*radius {
				*(*[3]uint8)(p.Pix[3*(row*p.Width+col):]) = [3]uint8{strokeColor.R, strokeColor.G, strokeColor.B}
			}
		}
	}
}

// concatenateImages puts b to the right of a or below it, whichever is closer to a square.
func (p palette) concatenateImages(a, b *picture.RGB) *picture.RGB {
	aspectError := func(width, height int) float64 { return math.Abs(float64(width)/float64(height) - 1) }
	width, height, left, top := a.Width+b.Width, max(a.Height, b.Height), a.Width, 0
	if w, h := max(a.Width, b.Width), a.Height+b.Height; aspectError(w, h) < aspectError(width, height) {
		width, height, left, top = w, h, 0, a.Height
	}
	canvas := p.newCanvas(width, height)
	pasteImage(canvas, a, 0, 0)
	pasteImage(canvas, b, left, top)
	return canvas
}

func pasteImage(dst, src *picture.RGB, left, top int) {
	for row := range src.Height {
		copy(dst.Pix[3*((top+row)*dst.Width+left):], src.Pix[3*row*src.Width:][:3*src.Width])
	}
}

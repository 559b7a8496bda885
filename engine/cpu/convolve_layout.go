package cpu

import (
	"fmt"

	"sketchlab/engine"
)

// A bandLayout indexes the bands of all images of a batch.
type bandLayout struct {
	engine.ImageSize
	count, perImage, perStrip int
}

func newBandLayout(size engine.ImageSize, rows int) bandLayout {
	perImage := ceilDiv(size.Height, bandLines)
	return bandLayout{size, countImages(size, rows) * perImage, perImage, ceilDiv(stripPixels, size.Width+1)}
}

func countImages(size engine.ImageSize, rows int) int {
	if rows%size.Pixels() != 0 {
		panic(fmt.Sprintf("cpu: row count %d is not a multiple of the image size %d × %d", rows, size.Height, size.Width))
	}
	return rows / size.Pixels()
}

// imageLines is a matrix with a row for each of some lines of an image.
type imageLines struct {
	matrix
	topPadding int // the number of padding lines above the image that are omitted
}

// sliceLines returns those lines of a band, and of a margin around it, that are inside its image.
func (b bandLayout) sliceLines(t engine.Tensor, band, margin int) imageLines {
	imageIndex, top := band/b.perImage, band%b.perImage*bandLines-margin
	first, end := max(top, 0), min(top+bandLines+2*margin, b.Height)
	cols := b.Width * t.Cols
	return imageLines{newDenseMatrix(viewFloats(t)[(imageIndex*b.Height+first)*cols:], end-first, cols), first - top}
}

// A termStrip has a row for each term of some bands. In it the bands are concatenated, with a pixel
// of zeros before, between and after them.
type termStrip struct {
	matrix
	width, channels int
}

func (b bandLayout) newStrip(memory *scratchBuffer, count, channels int) termStrip {
	pitch := (b.Width + 1) * channels
	cols := count*pitch + channels
	stride := roundUp(cols, 32) + 16 // a power of 2 would cause cache set conflicts
	s := termStrip{matrix{memory.get(termCount * stride), termCount, cols, stride, 1}, b.Width, channels}
	for t := range termCount {
		for offset := 0; offset < cols; offset += pitch {
			clear(s.row(t)[offset:][:channels])
		}
	}
	return s
}

// sliceBand returns the terms of band i.
func (s termStrip) sliceBand(i int) matrix {
	return s.submatrix(0, (i*(s.width+1)+1)*s.channels, termCount, s.width*s.channels)
}

// slicePixels returns term t with a row for each pixel but the first and the last.
func (s termStrip) slicePixels(t int) matrix {
	return newDenseMatrix(s.row(t)[s.channels:], s.cols/s.channels-2, s.channels)
}

// sliceWindows is like slicePixels, and each row also holds the pixel's two neighbors.
func (s termStrip) sliceWindows(t int) matrix {
	return matrix{s.row(t), s.cols/s.channels - 2, 3 * s.channels, s.channels, 1}
}

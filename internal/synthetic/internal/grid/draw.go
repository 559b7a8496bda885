package grid

import (
	"image"

	"sketchlab/engine/picture"
)

// CellPixels is the side length of a small cell. It equals the size of one token of
// builtin:tiny's vision tower, so each token holds all information on one cell.
const CellPixels = 8

// A Color is an RGB pixel.
type Color = [3]uint8

// The colors of a maze.
var (
	WallColor  = Color{0, 0, 0}
	StartColor = Color{0, 0, 255}
	GoalColor  = Color{255, 0, 0}
	PathColor  = Color{0, 160, 0}
)

// The regions of a small cell, relative to its top left pixel.
var (
	CenterRegion = image.Rect(2, 2, 6, 6)
	WallRegions  = [DirectionCount]image.Rectangle{
		Up: image.Rect(0, 0, 8, 1), Right: image.Rect(7, 0, 8, 8), Down: image.Rect(0, 7, 8, 8), Left: image.Rect(0, 0, 1, 8),
	}
	// PathRegions connect the center to each side.
	PathRegions = [DirectionCount]image.Rectangle{
		Up: image.Rect(2, 0, 6, 6), Right: image.Rect(2, 2, 8, 6), Down: image.Rect(2, 2, 6, 8), Left: image.Rect(0, 2, 6, 6),
	}
)

// FillRectangle fills a rectangle, clipped to the canvas.
func FillRectangle(canvas *picture.RGB, rectangle image.Rectangle, color Color) {
	rectangle = rectangle.Intersect(image.Rect(0, 0, canvas.Width, canvas.Height))
	for y := rectangle.Min.Y; y < rectangle.Max.Y; y++ {
		for x := rectangle.Min.X; x < rectangle.Max.X; x++ {
			*(*Color)(canvas.Pix[(y*canvas.Width+x)*3:]) = color
		}
	}
}

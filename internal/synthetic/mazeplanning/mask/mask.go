// Package mask implements binary morphology and connected components on square
// images, with the same results as OpenCV.
package mask

import (
	"image"
	"math"
	"slices"

	"sketchlab/engine/picture"
)

// Size is the width and the height of a mask.
const Size = 224

// A Mask is a set of pixels, in row-major order.
type Mask []bool

func newMask() Mask { return make(Mask, Size*Size) }

// SelectPixels returns the pixels of a Size × Size image that satisfy predicate.
func SelectPixels(source *picture.RGB, predicate func(r, g, b uint8) bool) Mask {
	m := newMask()
	for i := range m {
		m[i] = predicate(source.Pix[3*i], source.Pix[3*i+1], source.Pix[3*i+2])
	}
	return m
}

// Area returns the number of pixels in m.
func (m Mask) Area() int {
	area := 0
	for _, isSet := range m {
		if isSet {
			area++
		}
	}
	return area
}

// Subtract returns the pixels of m that are not in other.
func (m Mask) Subtract(other Mask) Mask {
	difference := newMask()
	for i, isSet := range m {
		difference[i] = isSet && !other[i]
	}
	return difference
}

// Intersects reports whether m and other have a pixel in common.
func (m Mask) Intersects(other Mask) bool { return m.Subtract(other).Area() < m.Area() }

// A Kernel is a symmetric structuring element, given as the half-width of each row.
type Kernel []int

// NewSquareKernel returns the square kernel of side 2×radius+1.
func NewSquareKernel(radius int) Kernel { return slices.Repeat(Kernel{radius}, 2*radius+1) }

// NewDiscKernel returns OpenCV's elliptical kernel of side 2×radius+1.
func NewDiscKernel(radius int) Kernel {
	var kernel Kernel
	for y := -radius; y <= radius; y++ {
		kernel = append(kernel, int(math.Round(math.Sqrt(float64(radius*radius-y*y)))))
	}
	return kernel
}

// Dilate returns the dilation of m by kernel. It processes a horizontal run of pixels at a time.
func (m Mask) Dilate(kernel Kernel) Mask {
	dilated := newMask()
	fullRow := slices.Repeat(Mask{true}, Size)
	for y := range Size {
		row := m[y*Size:][:Size]
		for x := 0; x < Size; x++ {
			if !row[x] {
				continue
			}
			start := x
			for x < Size && row[x] {
				x++
			}
			for i, halfWidth := range kernel {
				if targetY := y + i - len(kernel)/2; targetY >= 0 && targetY < Size {
					copy(dilated[targetY*Size+max(start-halfWidth, 0):targetY*Size+min(x+halfWidth, Size)], fullRow)
				}
			}
		}
	}
	return dilated
}

// The offsets of a pixel's neighbors.
var (
	EightConnectivity = []image.Point{{0, -1}, {1, 0}, {0, 1}, {-1, 0}, {1, -1}, {1, 1}, {-1, 1}, {-1, -1}}
	FourConnectivity  = EightConnectivity[:4]
)

// A Component has the statistics of one connected component.
type Component struct {
	Area   int
	Bounds image.Rectangle
}

// FilterComponents returns the connected components of m that satisfy predicate.
func (m Mask) FilterComponents(connectivity []image.Point, predicate func(Component) bool) Mask {
	filtered := newMask()
	unvisited := slices.Clone(m)
	var queue []image.Point
	enqueuePixel := func(pixel image.Point) {
		if index := pixel.Y*Size + pixel.X; pixel.In(image.Rect(0, 0, Size, Size)) && unvisited[index] {
			unvisited[index] = false
			queue = append(queue, pixel)
		}
	}
	for first := range unvisited {
		if !unvisited[first] {
			continue
		}
		queue = queue[:0]
		enqueuePixel(image.Pt(first%Size, first/Size))
		var bounds image.Rectangle
		for i := 0; i < len(queue); i++ { // a breadth-first search, which extends queue
			pixel := queue[i]
			bounds = bounds.Union(image.Rect(pixel.X, pixel.Y, pixel.X+1, pixel.Y+1))
			for _, offset := range connectivity {
				enqueuePixel(pixel.Add(offset))
			}
		}
		if predicate(Component{len(queue), bounds}) {
			for _, pixel := range queue {
				filtered[pixel.Y*Size+pixel.X] = true
			}
		}
	}
	return filtered
}

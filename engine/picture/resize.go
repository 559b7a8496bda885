package picture

import (
	"fmt"
	"math"
)

// Resize returns p at a new size, as torchvision's antialiased resize of 8-bit images does:
// horizontally, then vertically, rounding to 8 bits after each pass.
func (p *RGB) Resize(width, height int, f Filter) *RGB {
	if width != p.Width {
		p = p.resizeWidth(width, f)
	}
	if height != p.Height {
		p = p.resizeHeight(height, f)
	}
	return p
}

func (p *RGB) resizeWidth(width int, f Filter) *RGB {
	out := New(width, p.Height)
	windows, shift := f.computeWindows(p.Width, width)
	forEachBand(p.Height, p.Width+width, func(top, bottom int) {
		src := make([]uint8, p.Width*3+rowPadding)
		for y := top; y < bottom; y++ {
			copy(src, p.row(y))
			dst := out.row(y)
			done := convolveRowSIMD(dst, src, windows, shift)
			convolveRow(dst[done*3:], src, windows[done:], shift)
		}
	})
	return out
}

// convolveRow writes one pixel to dst for each window on the row src.
func convolveRow(dst, src []uint8, windows []window, shift uint) {
	half := int32(1) << (shift - 1)
	for x, w := range windows {
		red, green, blue := half, half, half
		pixels := src[w.first*3:]
		for j, weight := range w.weights {
			c := pixels[j*3 : j*3+3 : j*3+3]
			red, green, blue = red+int32(c[0])*int32(weight), green+int32(c[1])*int32(weight), blue+int32(c[2])*int32(weight)
		}
		c := dst[x*3 : x*3+3]
		c[0], c[1], c[2] = saturate(red>>shift), saturate(green>>shift), saturate(blue>>shift)
	}
}

func (p *RGB) resizeHeight(height int, f Filter) *RGB {
	out := New(p.Width, height)
	windows, shift := f.computeWindows(p.Height, height)
	stride := p.Width * 3
	forEachBand(height, p.Width*len(windows[0].weights), func(top, bottom int) {
		sums := make([]int32, stride)
		for y := top; y < bottom; y++ {
			dst, src, weights := out.row(y), p.Pix[windows[y].first*stride:], windows[y].weights
			done := convolveColumnsSIMD(dst, src, stride, weights, shift)
			convolveColumns(dst[done:], src[done:], stride, weights, shift, sums)
		}
	})
	return out
}

// convolveColumns sets dst to the weighted sum of src's first rows. sums is scratch memory.
func convolveColumns(dst, src []uint8, stride int, weights []int16, shift uint, sums []int32) {
	sums = sums[:len(dst)]
	clear(sums)
	for j, weight := range weights {
		for i, v := range src[j*stride:][:len(sums)] {
			sums[i] += int32(v) * int32(weight)
		}
	}
	half := int32(1) << (shift - 1)
	for i, sum := range sums {
		dst[i] = saturate((sum + half) >> shift)
	}
}

// maxAspectRatio is the maximum aspect ratio in [FitGrid].
const maxAspectRatio = 200

// FitGrid returns the size that Qwen's dynamic resolution gives an image: sides that are multiples
// of factor, in about the same ratio, with an area between the two limits. No side is less than
// factor, even if that exceeds maxPixels.
func FitGrid(width, height, factor, minPixels, maxPixels int) (fitWidth, fitHeight int, err error) {
	if short := min(width, height); short < 1 || max(width, height) > maxAspectRatio*short {
		return 0, 0, fmt.Errorf("the image is %dx%d: one side is more than %d times the other", width, height, maxAspectRatio)
	}
	w, h, f := float64(width), float64(height), float64(factor)
	cols, rows := math.RoundToEven(w/f), math.RoundToEven(h/f)
	switch area := cols * rows * f * f; {
	case area > float64(maxPixels):
		shrink := math.Sqrt(w * h / float64(maxPixels))
		cols, rows = math.Floor(w/shrink/f), math.Floor(h/shrink/f)
	case area < float64(minPixels):
		grow := math.Sqrt(float64(minPixels) / (w * h))
		cols, rows = math.Ceil(w*grow/f), math.Ceil(h*grow/f)
	}
	return max(int(cols), 1) * factor, max(int(rows), 1) * factor, nil
}

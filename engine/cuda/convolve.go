//go:build gpu

package cuda

import (
	"iter"

	"sketchlab/engine"
)

// maxUnfoldElements bounds the size of the im2col buffer.
var maxUnfoldElements = 64 << 20

// Convolve implements [engine.Backend].
func (b *Backend) Convolve(c engine.Convolution) {
	defer b.beginCall().endCall()
	in, out := c.X.Cols, c.Y.Cols
	checkShape(c.X.Rows, out, c.Y, c.Addend)
	checkShape(1, out, c.Bias)
	var filter operand
	if c.Transposed {
		checkShape(in, 9*out, c.Weight)
		filter = operand{b.allocateScratch(b.computeOperandBytes(out, 9*in)), out, 9 * in}
		b.launchKernel("flip_filter", newQuadGrid(out, filter.stride()), filter.ptr, b.getAddress(c.Weight), c.Weight.Type, out, in, filter.stride())
	} else {
		checkShape(out, 9*in, c.Weight)
		filter = b.getOperand(c.Weight, true)
	}
	for first, windows := range b.unfoldPixels(c.Size, c.X) {
		end := first + windows.rows
		b.multiplyOperands(engine.MatMul{C: c.Y.Slice(first, end), Addend: sliceOptional(c.Addend, first, end), Bias: c.Bias, TransB: true}, windows, filter)
	}
}

// ConvolveGrad implements [engine.Backend].
func (b *Backend) ConvolveGrad(size engine.ImageSize, dweight, dy, x engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, dy.Cols, dy)
	checkShape(dy.Cols, 9*x.Cols, dweight)
	dyOperand := b.getOperand(dy, false)
	for first, windows := range b.unfoldPixels(size, x) {
		b.multiplyOperands(engine.MatMul{C: dweight, Addend: dweight, TransA: true}, b.sliceOperand(dyOperand, first, windows.rows), windows)
	}
}

// unfoldPixels (im2col) yields consecutive ranges of x's pixels, as the first row and an
// operand with a 3 × 3 window per pixel. No range crosses an image boundary, so an
// image's GEMMs have the same shapes in any batch.
func (b *Backend) unfoldPixels(size engine.ImageSize, x engine.Tensor) iter.Seq2[int, operand] {
	return func(yield func(int, operand) bool) {
		pixels := size.Pixels()
		cols := 9 * x.Cols
		maxRows := min(pixels, max(maxUnfoldElements/cols, 1))
		ptr := b.allocateScratch(b.computeOperandBytes(maxRows, cols))
		for i := range countImages(size, x) {
			for first := 0; first < pixels; first += maxRows {
				s := operand{ptr, min(maxRows, pixels-first), cols}
				b.launchKernel("unfold_pixels", newQuadGrid(s.rows, s.stride()), ptr, x.Slice(i*pixels, (i+1)*pixels), first, s.rows, s.stride(), size.Height, size.Width, x.Cols)
				if !yield(i*pixels+first, s) {
					return
				}
			}
		}
	}
}

//go:build gpu

package cuda_test

import (
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
)

func TestConvolutionIsIndependentOfUnfoldBufferSize(t *testing.T) {
	c, size := newTestBackend(t, 0, false), engine.ImageSize{Height: 6, Width: 7}
	x, dy, weight := c.newTensor(84, 5, c.sampleEighth), c.newTensor(84, 11, c.sampleEighth), c.newTensor(11, 45, c.sampleEighth)
	run := func() (all []float32) {
		y, dweight := c.New(84, 11), c.New(11, 45)
		c.Convolve(engine.Convolution{Size: size, Y: y, X: x, Weight: weight, Addend: dy})
		c.ConvolveGrad(size, dweight, dy, x)
		return append(c.readTensor(y), c.readTensor(dweight)...)
	}
	expected := run()
	cuda.SetMaxUnfoldElements(t, 13*45)
	assertEqual(t, "the result and the gradient", run(), expected)
}

package nn_test

import (
	"fmt"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

func TestConvolutionMatchesReference(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		for _, s := range [][5]int{{7, 5, 3, 70, 1}, {4, 9, 17, 2, 1}, {6, 7, 5, 16, 2}} {
			size, in, out, stride := engine.ImageSize{Height: s[0], Width: s[1]}, s[2], s[3], s[4]
			f := newFixture(b)
			x, weight := f.newMatrix(size.Pixels(), in), f.newParam(out, 9*in)
			y := nn.Convolve(size, f.graph.Input(&x), weight, nil, absent)
			if stride == 2 {
				y = nn.Subsample(size, y)
			}
			got, err := nn.Evaluate(b, y)
			requireNoError(t, err)

			taps, width, padding := f.readTensor(weight.Value), size.Width/stride, 2-stride
			expected := engine.NewMatrix(size.Height/stride*width, out)
			for i := range expected.Data {
				for tap, v := range taps[i%out*9*in:][:9*in] {
					line, column := i/out/width*stride+tap%9/3-padding, i/out%width*stride+tap%3-padding
					if line >= 0 && line < size.Height && column >= 0 && column < size.Width {
						expected.Data[i] += v * x.Row(line*size.Width + column)[tap/9]
					}
				}
			}
			assertClose(t, fmt.Sprint(s), got.Data, expected.Data, 1e-5)
		}
	})
}

func TestImageOpsAreBatchInvariant(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		f, size := newFixture(b), engine.ImageSize{Height: 10, Width: 7}
		x := f.newMatrix(3*size.Pixels(), 6)
		y := nn.Convolve(size, f.graph.Input(&x), f.newParam(20, 54), f.newParam(1, 20), absent)
		y = nn.NormalizeGroups(engine.GroupNorm{Size: size, Groups: 4}, y, f.newParam(1, 20), f.newParam(1, 20))
		batched, err := nn.Evaluate(b, y)
		requireNoError(t, err)
		x = x.Slice(size.Pixels(), 2*size.Pixels())
		single, err := nn.Evaluate(b, y)
		requireNoError(t, err)
		assertClose(t, "the second image", batched.Slice(size.Pixels(), 2*size.Pixels()).Data, single.Data, 0)
	})
}

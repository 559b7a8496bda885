package nn

import "sketchlab/engine"

// Upsample doubles the height and width of x's images by nearest-neighbor interpolation.
func Upsample(size engine.ImageSize, x Value) Value {
	return resample(x, size, engine.ImageSize{Height: 2 * size.Height, Width: 2 * size.Width}, func(i int) int { return i / 2 })
}

// Subsample halves the height and width of x's images by keeping the odd rows and columns. After
// [Convolve] that equals a stride of 2 with padding on the right and at the bottom.
func Subsample(size engine.ImageSize, x Value) Value {
	return resample(x, size, engine.ImageSize{Height: size.Height / 2, Width: size.Width / 2}, func(i int) int { return 2*i + 1 })
}

// resample copies pixel (source(row), source(column)) of x to pixel (row, column) of the result.
func resample(x Value, from, to engine.ImageSize, source func(int) int) Value {
	var s Selection
	for i := range to.Pixels() {
		s.Take(0, source(i/to.Width)*from.Width+source(i%to.Width), 1)
	}
	op := resampleOp{from: from.Pixels(), to: to.Pixels(), copies: s.copies[0], reversed: appendReversed(nil, s.copies[0])}
	return x.Graph().applyOp(op, x.Cols(), x)
}

type resampleOp struct {
	from, to         int // rows in an image
	copies, reversed []engine.RowCopy
}

func (resampleOp) traits() opTraits               { return opTraits{accumulates: true} }
func (o resampleOp) countRows(inputs []*node) int { return inputs[0].rows / o.from * o.to }

func (o resampleOp) forward(c *opContext) {
	for i := range c.out.Rows / o.to {
		c.backend.CopyRows(c.out.Slice(i*o.to, (i+1)*o.to), c.in[0].Slice(i*o.from, (i+1)*o.from), o.copies, false)
	}
}

func (o resampleOp) backward(c *opContext) {
	dx := c.prepareAccumulator(c.grads[0])
	for i := range c.out.Rows / o.to {
		c.backend.CopyRows(dx.Slice(i*o.from, (i+1)*o.from), c.out.Slice(i*o.to, (i+1)*o.to), o.reversed, true)
	}
}

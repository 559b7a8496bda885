package cpu

import (
	"slices"

	"sketchlab/engine"
)

// A convolution processes bands of four image rows ("lines", since a tensor row is a pixel) with
// Winograd's F(4, 3) along the height, which halves the multiplications:
//
//	band = outputTransform × (inputTransform × lines ⊛ filterTransform × taps)
//
// Each × combines whole lines, so it is a GEMM with a small matrix. The ⊛ is a 1 × 3 convolution
// for each of six terms. Three adjacent pixels are contiguous, so it is also a GEMM, whose A
// operand has overlapping rows.
const (
	bandLines = 4
	termCount = bandLines + 2
	// biasTerm contributes to every line of a band with a coefficient of 1.
	biasTerm = 1
	// stripPixels is the approximate number of pixels per term that a task transforms at once.
	stripPixels = 512
)

var (
	inputTransform = newDenseMatrix([]float32{
		4, 0, -5, 0, 1, 0,
		0, -4, -4, 1, 1, 0,
		0, 4, -4, -1, 1, 0,
		0, -2, -1, 2, 1, 0,
		0, 2, -1, -2, 1, 0,
		0, 4, 0, -5, 0, 1,
	}, termCount, termCount)
	filterTransform = newDenseMatrix([]float32{
		1. / 4, 0, 0,
		-1. / 6, -1. / 6, -1. / 6,
		-1. / 6, 1. / 6, -1. / 6,
		1. / 24, 1. / 12, 1. / 6,
		1. / 24, -1. / 12, 1. / 6,
		0, 0, 1,
	}, termCount, 3)
	outputTransform = newDenseMatrix([]float32{
		1, 1, 1, 1, 1, 0,
		0, 1, -1, 2, -2, 0,
		0, 1, 1, 4, 4, 0,
		0, 1, -1, 8, -8, 1,
	}, bandLines, termCount)
)

// Convolve implements [engine.Backend].
func (b *Backend) Convolve(c engine.Convolution) {
	in, out := c.X.Cols, c.Y.Cols
	checkShapes(makeShape(c.X.Rows, out), c.Y, c.Addend)
	checkShapes(makeShape(1, out), c.Bias)
	f := b.packFilter(c.Weight, in, out, c.Transposed)
	bands := newBandLayout(c.Size, c.X.Rows)
	strips := min(bands.count, roundUp(ceilDiv(bands.count, bands.perStrip), len(b.pool.workers)))
	b.pool.runParallel(strips, func(w *worker, task int) {
		first, count := splitRange(bands.count, 1, task, strips)
		x, y := bands.newStrip(&w.inputs, count, in), bands.newStrip(&w.outputs, count, out)
		for i := range count {
			w.transformBand(x, i, inputTransform, bands.sliceLines(c.X, first+i, 1))
		}
		for t := range termCount {
			sums := y.slicePixels(t)
			addend := w.zerosLike(sums)
			if t == biasTerm && c.Bias.Exists() {
				addend.data = viewFloats(c.Bias)
			}
			for j := 0; j < out; j += f.panelCols {
				cols := min(f.panelCols, out-j)
				w.runMacroKernel(sums.submatrix(0, j, sums.rows, cols), addend.submatrix(0, j, sums.rows, cols), x.sliceWindows(t), panels{data: f.panel(j).row(t), stride: f.panelCols})
			}
		}
		for i := range count {
			dst := bands.sliceLines(c.Y, first+i, 0).matrix
			addend := w.zerosLike(dst)
			if c.Addend.Exists() {
				addend = bands.sliceLines(c.Addend, first+i, 0).matrix
			}
			w.runGEMM(dst, addend, outputTransform.submatrix(0, 0, dst.rows, termCount), y.sliceBand(i).asOperand())
		}
	})
}

// ConvolveGrad implements [engine.Backend].
func (b *Backend) ConvolveGrad(size engine.ImageSize, dweight, dy, x engine.Tensor) {
	in, out := x.Cols, dy.Cols
	bands := newBandLayout(size, x.Rows)
	checkShapes(makeShape(x.Rows, out), dy)
	checkShapes(makeShape(out, 9*in), dweight)
	w := b.pool.workers[0]
	sums := newDenseMatrix(b.partialSums.get(termCount*3*in*out), termCount, 3*in*out)
	clear(sums.data)
	for first := 0; first < bands.count; first += bands.perStrip {
		count := min(bands.perStrip, bands.count-first)
		xs, dys := bands.newStrip(&w.inputs, count, in), bands.newStrip(&w.outputs, count, out)
		b.pool.runRanges(count, termCount*size.Width*(in+out), func(w *worker, start, end int) {
			for i := start; i < end; i++ {
				w.transformBand(xs, i, inputTransform, bands.sliceLines(x, first+i, 1))
				w.transformBand(dys, i, outputTransform.transposed(), bands.sliceLines(dy, first+i, 0))
			}
		})
		b.pool.runParallel(termCount, func(w *worker, t int) {
			sum := newDenseMatrix(sums.row(t), 3*in, out)
			w.runGEMM(sum, sum, xs.sliceWindows(t).transposed(), dys.slicePixels(t).asOperand())
		})
	}
	taps := newDenseMatrix(w.inputs.get(3*sums.cols), 3, sums.cols) // [tap, in, out]
	w.runGEMM(taps, w.zerosLike(taps), filterTransform.transposed(), sums.asOperand())
	grad := viewMatrix(dweight)
	for tap := range 9 {
		for i := range in {
			for o, v := range taps.data[(tap*in+i)*out:][:out] {
				grad.data[o*grad.stride+9*i+tap] += v
			}
		}
	}
}

// transformBand sets band i of s to transform × l.
func (w *worker) transformBand(s termStrip, i int, transform matrix, l imageLines) {
	dst := s.sliceBand(i)
	w.runGEMM(dst, w.zerosLike(dst), transform.submatrix(0, l.topPadding, termCount, l.rows), l.asOperand())
}

// A packedFilter holds the terms of a convolution's weights, as panels of panelCols outputs.
type packedFilter struct {
	data          []float32
	in, panelCols int
}

// panel returns the panel that starts at output j. Each term is [3 · in, panelCols].
func (f packedFilter) panel(j int) matrix {
	return newDenseMatrix(f.data[j*termCount*3*f.in:], termCount, 3*f.in*f.panelCols)
}

func (b *Backend) packFilter(weight engine.Tensor, in, out int, transposed bool) packedFilter {
	// Input i's taps are the first nine columns of a matrix with a row for each output.
	source := viewOperand(weight)
	inputStride := 9
	transform := filterTransform
	if transposed {
		checkShapes(makeShape(in, 9*out), weight)
		source.stride = 9 * weight.Type.Size()
		inputStride = 9 * out
		transform = reverseColumns(transform)
	} else {
		checkShapes(makeShape(out, 9*in), weight)
	}
	panelCols := min(b.kernels.tileCols, roundUp(out, b.kernels.lanes))
	padded := roundUp(out, panelCols)
	f := packedFilter{b.partialSums.get(termCount * 3 * in * padded), in, panelCols}
	b.pool.runRanges(in, 3*termCount*out, func(w *worker, start, end int) {
		taps := newDenseMatrix(w.packedA.get(9*padded), 3, 3*padded)
		clear(taps.data)
		for i := start; i < end; i++ {
			w.kernels.copyOperand(taps.data, padded, source.submatrix(0, i*inputStride, out, 9).transposed())
			for tapCol := range 3 {
				sourceCol := tapCol
				if transposed {
					sourceCol = 2 - tapCol
				}
				for j := 0; j < out; j += panelCols {
					dst := f.panel(j).submatrix(0, (tapCol*in+i)*panelCols, termCount, panelCols)
					w.runMacroKernel(dst, w.zerosLike(dst), transform, panels{data: taps.data[sourceCol*padded+j:], stride: taps.stride})
				}
			}
		}
	})
	return f
}

// reverseColumns returns a copy of m with its columns in reverse order.
func reverseColumns(m matrix) matrix {
	m.data = slices.Clone(m.data)
	for i := range m.rows {
		slices.Reverse(m.row(i))
	}
	return m
}

package cpu

import (
	"fmt"
	"math"
	"slices"

	"sketchlab/engine"
)

// A group norm processes spans of whole pixels against vectors that repeat the per-channel
// statistics, so that few channels vectorize as well as many. A task has a fixed number of spans,
// so that sums do not depend on the thread count.
const (
	spanElements = 1024
	taskSpans    = 64
)

// NormalizeGroups implements [engine.Backend].
func (b *Backend) NormalizeGroups(n engine.GroupNorm, y, x, weight, bias engine.Tensor) {
	checkShapes(x, y)
	checkShapes(makeShape(1, x.Cols), weight, bias)
	g := b.newGroupNormInput(n, x)
	negativeMean, scale := g.computeMoments()
	gain, offset := make([]float32, len(scale)), make([]float32, len(scale))
	for i := range gain {
		gain[i], offset[i] = scale[i]*viewFloats(weight)[i%x.Cols], viewFloats(bias)[i%x.Cols]
	}
	g.forEachSpan(func(w *worker, s pixelSpan) {
		y := s.slice(y)
		w.kernels.add(y, s.slice(x), s.row(0))
		w.kernels.multiplyAdd(y, y, s.row(1), s.row(2))
	}, negativeMean, gain, offset)
}

// NormalizeGroupsGrad implements [engine.Backend]. The formula is that of normalizeGrad, with its
// means taken over one group of one image.
func (b *Backend) NormalizeGroupsGrad(n engine.GroupNorm, dx, dweight, dbias, dy, x, weight engine.Tensor, add bool) {
	checkShapes(x, dx, dy)
	checkShapes(makeShape(1, x.Cols), weight, dweight, dbias)
	g := b.newGroupNormInput(n, x)
	negativeMean, scale := g.computeMoments()
	shift := g.forEachSpan(func(w *worker, s pixelSpan) { w.kernels.add(s.sum, s.sum, s.slice(dy)) })
	projection := g.forEachSpan(func(w *worker, s pixelSpan) { w.kernels.multiplyAdd(s.sum, s.subtractMean(w, x), s.slice(dy), s.sum) }, negativeMean)
	gain := make([]float32, len(scale))
	for i := range gain {
		c := i % x.Cols
		if dweight.Exists() {
			viewFloats(dweight)[c] += projection[i] * scale[i]
		}
		if dbias.Exists() {
			viewFloats(dbias)[c] += shift[i]
		}
		gain[i] = scale[i] * viewFloats(weight)[c]
		shift[i], projection[i] = -gain[i]*shift[i], -gain[i]*projection[i]*scale[i]*scale[i]
	}
	if !dx.Exists() {
		return
	}
	g.forEachSpan(func(w *worker, s pixelSpan) {
		remainder := s.subtractMean(w, x)
		w.kernels.multiplyAdd(remainder, remainder, s.row(1), s.row(2))
		if add {
			w.kernels.add(remainder, remainder, s.slice(dx))
		}
		w.kernels.multiplyAdd(s.slice(dx), s.slice(dy), s.row(3), remainder)
	}, negativeMean, g.averageGroups(projection), g.averageGroups(shift), gain)
}

// A groupNormInput is a group norm applied to x. Its statistics are [images, channels].
type groupNormInput struct {
	engine.GroupNorm
	backend *Backend
	x       engine.Tensor
}

func (b *Backend) newGroupNormInput(n engine.GroupNorm, x engine.Tensor) groupNormInput {
	if x.Cols%n.Groups != 0 {
		panic(fmt.Sprintf("cpu: %d channels are not divisible into %d groups", x.Cols, n.Groups))
	}
	return groupNormInput{n, b, x}
}

// computeMoments returns statistics for which (x + negativeMean) · scale has a mean of 0 and a
// variance of 1 in each group.
func (g groupNormInput) computeMoments() (negativeMean, scale []float32) {
	negativeMean = g.averageGroups(g.forEachSpan(func(w *worker, s pixelSpan) { w.kernels.add(s.sum, s.sum, s.slice(g.x)) }))
	scaleAndShift(negativeMean, negativeMean, -1, 0)
	scale = g.averageGroups(g.forEachSpan(func(w *worker, s pixelSpan) {
		centered := s.subtractMean(w, g.x)
		w.kernels.multiplyAdd(s.sum, centered, centered, s.sum)
	}, negativeMean))
	for i, variance := range scale {
		scale[i] = float32(1 / math.Sqrt(float64(variance+g.Epsilon)))
	}
	return negativeMean, scale
}

// averageGroups replaces sums over each channel by means over its group.
func (g groupNormInput) averageGroups(sums []float32) []float32 {
	for group := range slices.Chunk(sums, g.x.Cols/g.Groups) {
		mean := float32(sumInOrder(group) / float64(len(group)*g.Size.Pixels()))
		for i := range group {
			group[i] = mean
		}
	}
	return sums
}

// A pixelSpan is consecutive pixels of one image. Its matrix has a row for each requested
// statistic, with a value for each element.
type pixelSpan struct {
	matrix
	offset int       // of its first element
	sum    []float32 // the elementwise accumulator
}

func (s pixelSpan) slice(t engine.Tensor) []float32 { return viewFloats(t)[s.offset:][:s.cols] }

// subtractMean returns x plus the first statistic, in scratch memory.
func (s pixelSpan) subtractMean(w *worker, x engine.Tensor) []float32 {
	centered := w.discard.get(s.cols)
	w.kernels.add(centered, s.slice(x), s.row(0))
	return centered
}

// forEachSpan visits every span, and returns the total of their sums for each image and channel.
func (g groupNormInput) forEachSpan(visit func(*worker, pixelSpan), statistics ...[]float32) []float32 {
	b := g.backend
	channels, imageCount := g.x.Cols, countImages(g.Size, g.x.Rows)
	elements := g.Size.Pixels() * channels
	length := min(roundUp(spanElements, channels), elements)
	tasks := ceilDiv(elements, taskSpans*length)
	sums := newDenseMatrix(b.partialSums.get(imageCount*tasks*channels), imageCount*tasks, channels)
	clear(sums.data)
	b.pool.runParallel(sums.rows, func(w *worker, task int) {
		imageIndex := task / tasks
		vectors := newDenseMatrix(w.packedA.get((len(statistics)+1)*length), len(statistics)+1, length)
		for i, statistic := range statistics {
			fillRepeated(vectors.row(i), statistic[imageIndex*channels:][:channels])
		}
		sum := vectors.row(len(statistics))
		clear(sum)
		first, count := splitRange(elements, length, task%tasks, tasks)
		for offset := first; offset < first+count; offset += length {
			n := min(length, elements-offset)
			visit(w, pixelSpan{vectors.submatrix(0, 0, len(statistics), n), imageIndex*elements + offset, sum[:n]})
		}
		for pixel := range slices.Chunk(sum, channels) {
			w.kernels.add(sums.row(task), sums.row(task), pixel)
		}
	})
	totals := newDenseMatrix(make([]float32, imageCount*channels), imageCount, channels)
	for task := range sums.rows {
		b.kernels.add(totals.row(task/tasks), totals.row(task/tasks), sums.row(task))
	}
	return totals.data
}

// fillRepeated fills dst with copies of pattern.
func fillRepeated(dst, pattern []float32) {
	for n := copy(dst, pattern); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}

func multiplyAdd(dst, a, b, c []float32) {
	for i := range dst {
		dst[i] = a[i]*b[i] + c[i]
	}
}

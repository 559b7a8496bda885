package cpu

import "sketchlab/engine"

const (
	// The cols of a dot kernel must be a multiple of dotCols.
	dotCols = 4
	// dotBlockCols is the number of weight rows kept in cache while a batch reads them.
	dotBlockCols = 8 * dotCols
	// maxDotDepth is the maximum depth per call, which keeps a pass's rows in the L1 cache.
	maxDotDepth = 1024
	// maxStreamRows is the maximum row count at which the GEMM is memory-bound.
	maxStreamRows = 3
	// The streaming kernel is used only for weights larger than minStreamBytes.
	minStreamBytes = 128 << 10
)

// A dotProducts is c[i][j] += a[i] · b[j], for contiguous rows of a and b. It packs nothing, so for
// a few rows it runs at memory bandwidth.
type dotProducts struct {
	c, a                      []float32
	b                         []byte
	dtype                     engine.DType
	cStride, aStride, bStride int // the last in bytes
	rows, cols, depth         int
}

// accumulateDots computes columns [first, first+cols) of d.
func (w *worker) accumulateDots(d *dotProducts, first, cols int) {
	c, b := d.c[first:], d.b[first*d.bStride:]
	size := d.dtype.Size()
	alignedCols, depth := cols&^(dotCols-1), d.depth&^(w.kernels.lanes-1)
	if stream := w.kernels.streamDot[d.dtype]; stream != nil && d.rows <= maxStreamRows && d.cols*d.depth*size > minStreamBytes {
		stream(c, d.cStride, d.a, d.aStride, b, d.bStride, d.rows, alignedCols/dotCols, depth, w.kernels.depthBlockSize(depth))
	} else {
		w.kernels.accumulateBlockedDots(d, c, d.cStride, b, d.bStride, alignedCols, depth)
	}
	for j := alignedCols; j < cols; j++ { // a stride of 0 repeats this column dotCols times
		edge := w.edge.get(d.rows * dotCols)
		for i := range d.rows {
			edge[i*dotCols] = c[i*d.cStride+j]
		}
		w.kernels.accumulateBlockedDots(d, edge, dotCols, b[j*d.bStride:], 0, dotCols, depth)
		for i := range d.rows {
			c[i*d.cStride+j] = edge[i*dotCols]
		}
	}
	if depth < d.depth {
		portable.dot[d.dtype](c, d.cStride, d.a[depth:], d.aStride, b[depth*size:], d.bStride, d.rows, cols, d.depth-depth, 0, 0)
	}
}

// accumulateBlockedDots makes several passes over each block of columns, each with a few of d's
// rows. It prefetches the next block evenly over those passes.
func (k *kernelSet) accumulateBlockedDots(d *dotProducts, c []float32, cStride int, b []byte, bStride, cols, depth int) {
	if cols == 0 || depth == 0 { // NEON's kernel runs at least one iteration
		return
	}
	dot := k.dot[d.dtype]
	size := d.dtype.Size()
	if d.rows <= k.dotRows && depth <= maxDotDepth {
		dot(c, cStride, d.a, d.aStride, b, bStride, d.rows, cols, depth, dotBlockCols*bStride, k.lanes*size)
		return
	}
	passes := ceilDiv(d.rows, k.dotRows)
	depthBlock := k.depthBlockSize(depth)
	prefetchStep := ceilDiv(k.lanes*size, passes)
	for j := 0; j < cols; j += dotBlockCols {
		blockCols := min(dotBlockCols, cols-j)
		prefetchOffset := blockCols * bStride
		for offset := 0; offset < depth; offset += depthBlock {
			terms := min(depthBlock, depth-offset)
			weights := b[j*bStride+offset*size:]
			for pass := range passes {
				i, rows := splitRange(d.rows, 1, pass, passes)
				dot(c[i*cStride+j:], cStride, d.a[i*d.aStride+offset:], d.aStride, weights, bStride, rows, blockCols, terms, prefetchOffset-offset*size, prefetchStep)
				prefetchOffset += blockCols * terms / k.lanes * prefetchStep
			}
		}
	}
}

// depthBlockSize returns the length of the near-equal blocks in which a dot product is summed.
func (k *kernelSet) depthBlockSize(depth int) int {
	return roundUp(ceilDiv(depth, depth/(maxDotDepth+1)+1), k.lanes)
}

// newDotKernel returns the kernel c[i][j] += a[i] · b[j]. The assembly versions also prefetch from
// prefetchOffset bytes past b, advancing prefetchStep bytes for each vector of b.
func newDotKernel(t engine.DType) dotKernel {
	return func(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, _, _ int) {
		for j := range cols {
			weights := b[j*bStride:]
			for i := range rows {
				var sum float32
				for k, x := range a[i*aStride:][:depth] {
					sum += x * loadElement(t, weights, k)
				}
				c[i*cStride+j] += sum
			}
		}
	}
}

package cpu

import "sketchlab/engine"

const (
	tileRows  = 6
	stripRows = 8 * tileRows
	// The approximate maximum size of the block of a strided A that is packed at once.
	packARows, packADepth = 80 * tileRows, 512
	// Up to this depth a panel of B fits the L1 cache.
	maxL1Depth = 128
	// Up to this stride, in elements, rows are read in place without packing.
	maxUnpackedStride = 64
	// Up to this many rows in either operand, packing B is rarely faster.
	maxUnpackedRows = 64
)

// panels is a GEMM's B operand, partitioned into panels of tileCols columns.
type panels struct {
	data        []float32
	stride      int // elements between rows
	panelStride int // elements between panels
}

// runGEMM sets c = addend + a × b on one thread. Each element is summed in depth order, so it does
// not depend on the blocking.
func (w *worker) runGEMM(c, addend, a matrix, b operand) {
	if a.cols <= maxL1Depth && a.cols*c.cols < w.kernels.blockSize && !a.hasLargeStep() { // as in attention, where the blocking overhead would dominate
		w.runMacroKernel(c, addend, a, w.packB(b, c.rows))
		return
	}
	depthBlocks, colBlocks := w.kernels.countBlocks(a, c.cols)
	for block := range depthBlocks {
		k, depth := splitRange(a.cols, transposeBlockSize, block, depthBlocks)
		blockA := a.submatrix(0, k, c.rows, depth)
		if blockA.hasLargeStep() && c.cols > w.kernels.tileCols {
			blockA = w.packA(blockA)
		}
		for i := range colBlocks {
			j, cols := splitRange(c.cols, w.kernels.tileCols, i, colBlocks)
			w.runMacroKernel(c.submatrix(0, j, c.rows, cols), addend.submatrix(0, j, c.rows, cols), blockA, w.packB(b.submatrix(k, j, depth, cols), c.rows))
		}
		addend = c
	}
}

// countBlocks returns the number of cache blocks of B along its depth and along its cols.
func (k *kernelSet) countBlocks(a matrix, cols int) (depthBlocks, colBlocks int) {
	maxDepth := k.blockDepth
	if a.step != 1 {
		maxDepth = packADepth
	}
	depthBlocks = max(ceilDiv(a.cols, maxDepth), 1)
	return depthBlocks, cols*ceilDiv(a.cols, depthBlocks)/k.blockSize + 1
}

// hasLargeStep reports whether each element of a row is on a different cache line.
func (m matrix) hasLargeStep() bool { return m.step > maxUnpackedStride }

// packA copies a transposed matrix into row-major order.
func (w *worker) packA(m matrix) matrix {
	packed := w.packedA.getPaddedMatrix(m.rows, m.cols)
	w.kernels.copyMatrix(packed.transposed(), m.transposed())
	return packed
}

// packB returns b as panels. It copies b if the micro-kernel cannot read it in place, or if the
// copy is amortized over the rows of A.
func (w *worker) packB(b operand, rows int) panels {
	stride := b.stride / 4
	isAmortized := stride > maxUnpackedStride && b.rows > maxUnpackedRows && (rows > maxUnpackedRows || rows > tileRows && stride > 2*maxUnpackedStride)
	if b.dtype == engine.F32 && !b.isTransposed && b.cols%w.kernels.lanes == 0 && !isAmortized {
		return panels{asFloats(b.data), stride, w.kernels.tileCols}
	}
	p := panels{w.packedB.get(b.rows * roundUp(b.cols, w.kernels.tileCols)), w.kernels.tileCols, b.rows * w.kernels.tileCols}
	bandRows := b.rows
	if !b.isTransposed {
		bandRows = 16 // pack these rows of b completely while they are in cache
	}
	for k := 0; k < b.rows; k += bandRows {
		for j, offset := 0, k*p.stride; j < b.cols; j, offset = j+w.kernels.tileCols, offset+p.panelStride {
			w.kernels.copyOperand(p.data[offset:], p.stride, b.submatrix(k, j, min(bandRows, b.rows-k), min(w.kernels.tileCols, b.cols-j)))
		}
	}
	return p
}

// runMacroKernel sets c = addend + a × b. It keeps a panel of b in the L1 cache if it fits, and a
// tile's rows of a otherwise.
func (w *worker) runMacroKernel(c, addend, a matrix, b panels) {
	// The kernel writes whole vectors, so a partial last panel uses a temporary.
	alignedCols := c.cols
	if c.cols%w.kernels.lanes != 0 {
		alignedCols -= c.cols % w.kernels.tileCols
	}
	bandRows := tileRows
	if a.cols <= maxL1Depth {
		bandRows = stripRows
	}
	w.kernels.microKernel(c.data, c.stride, addend.data, addend.stride, a.data, a.stride, a.step, b.data, b.stride, b.panelStride, c.rows, alignedCols, a.cols, bandRows)
	if cols := c.cols - alignedCols; cols > 0 {
		edge := matrix{w.edge.get(c.rows * w.kernels.tileCols), c.rows, cols, w.kernels.tileCols, 1}
		copyRows(edge, addend.submatrix(0, alignedCols, c.rows, cols))
		w.kernels.microKernel(edge.data, edge.stride, edge.data, edge.stride, a.data, a.stride, a.step,
			b.data[alignedCols/w.kernels.tileCols*b.panelStride:], b.stride, 0, c.rows, roundUp(cols, w.kernels.lanes), a.cols, bandRows)
		copyRows(c.submatrix(0, alignedCols, c.rows, cols), edge)
	}
}

// portableTileCols is tileCols for the portable kernels.
const portableTileCols = 64

// gemmMicroKernel sets c = addend + a × b, where b's panels are panelStride apart. The assembly
// versions process all panels for bandRows rows before the next band.
func gemmMicroKernel(c []float32, cStride int, addend []float32, addendStride int, a []float32, aStride, aStep int, b []float32, bStride, panelStride, rows, cols, depth, _ int) {
	for first, offset := 0, 0; first < cols; first, offset = first+portableTileCols, offset+panelStride {
		for i := range rows {
			sums := c[i*cStride+first:][:min(portableTileCols, cols-first)]
			copy(sums, addend[i*addendStride+first:])
			for k := range depth {
				x := a[i*aStride+k*aStep]
				for j, y := range b[offset+k*bStride:][:len(sums)] {
					sums[j] += x * y
				}
			}
		}
	}
}

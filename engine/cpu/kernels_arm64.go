package cpu

func detectKernelSets() []*kernelSet { return []*kernelSet{newNEONKernels(), &portable} }

// newNEONKernels returns the portable kernels with NEON's GEMM and dot kernels, which treat four
// registers of four lanes as one vector.
func newNEONKernels() *kernelSet {
	k := portable
	k.name = "neon"
	k.lanes, k.tileCols = 16, 16
	k.dotRows = 1
	k.dot = [3]dotKernel{dotF32NEON, dotBF16NEON, dotF16NEON}
	k.microKernel = func(c []float32, cStride int, addend []float32, addendStride int, a []float32, aStride, aStep int, b []float32, bStride, panelStride, rows, cols, depth, _ int) {
		for i := 0; i < rows; i += tileRows {
			for j, offset := 0, 0; j < cols; j, offset = j+k.tileCols, offset+panelStride {
				gemmMicroKernelNEON(c[i*cStride+j:], cStride, addend[i*addendStride+j:], addendStride, a[i*aStride:], aStride, aStep, b[offset:], bStride, min(tileRows, rows-i), k.tileCols, depth)
			}
		}
	}
	return &k
}

//go:noescape
func gemmMicroKernelNEON(c []float32, cStride int, addend []float32, addendStride int, a []float32, aStride, aStep int, b []float32, bStride, rows, cols, depth int)

//go:noescape
func dotF32NEON(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, prefetchOffset, prefetchStep int)

//go:noescape
func dotBF16NEON(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, prefetchOffset, prefetchStep int)

//go:noescape
func dotF16NEON(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, prefetchOffset, prefetchStep int)

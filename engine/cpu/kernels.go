package cpu

import "sketchlab/engine"

// A kernelSet holds the inner loops for one instruction set. The portable functions document each.
// Strides are in float32 elements, or in bytes for a []byte.
type kernelSet struct {
	name string
	// lanes is the SIMD width. cols must be a multiple of it for microKernel and the attention
	// kernels, depth a multiple of it for dot, and cols at least lanes for upcast.
	lanes      int
	tileCols   int // columns in a packed panel of B (NR in BLIS)
	blockSize  int // elements in a packed block, which must fit the L2 cache
	blockDepth int // maximum rows in a packed block (KC in BLIS)
	dotRows    int // maximum rows in a call to dot

	microKernel       func(c []float32, cStride int, addend []float32, addendStride int, a []float32, aStride, aStep int, b []float32, bStride, panelStride, rows, cols, depth, bandRows int)
	dot               [3]dotKernel       // by engine.DType
	streamDot         [3]streamDotKernel // may be absent
	upcast, transpose [3]packKernel

	add                func(dst, a, b []float32)
	multiplyAdd        func(dst, a, b, c []float32)
	scaleAndShift      func(dst, x []float32, factor, offset float32)
	sumSquares         func(x []float32) float32
	updateAdamW        func(weights, grads, mean, variance []float32, gradScale, alpha1, alpha2, stepSize, correction, epsilon, decayFactor float32)
	applyRoPE          func(y, x, cos, sin []float32, sign float32)
	normalize          func(y, x, weight, bias []float32, centered bool, invCount, epsilon float32)
	normalizeGrad      func(dx, addend, dweight, dy, x, weight []float32, centered bool, invCount, epsilon float32)
	softmax            func(x []float32, scale, gain float32) (maximum, sum float32)
	applyMask          func(x []float32, stride, rows, cols int, first, last []float32, row float32)
	softmaxColumns     func(x []float32, stride, rows, cols int, scale float32)
	softmaxColumnsGrad func(d, p []float32, stride, rows, cols int, scale float32)

	sigmoid, normalCDF activationKernels
}

type (
	dotKernel func(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, cols, depth, prefetchOffset, prefetchStep int)
	// A streamDotKernel computes the same sums as a dotKernel that is called for each depthBlock of
	// the depth, for at most maxStreamRows rows and 4 · quarterCols columns.
	streamDotKernel func(c []float32, cStride int, a []float32, aStride int, b []byte, bStride, rows, quarterCols, depth, depthBlock int)
	packKernel      func(dst []float32, dstStride int, src []byte, srcStride, rows, cols int)

	activationKernels struct {
		forward func(y, x, gated []float32, c1, c3 float32)
		grad    func(dx, dgated, dy, x, gated []float32, c1, c3 float32)
	}
)

var portable = kernelSet{
	name: "portable", lanes: 1, tileCols: portableTileCols, blockSize: 64 << 10, blockDepth: 512, dotRows: 4,

	microKernel: gemmMicroKernel,
	dot:         [3]dotKernel{newDotKernel(engine.F32), newDotKernel(engine.BF16), newDotKernel(engine.F16)},
	upcast:      [3]packKernel{newUpcastKernel(engine.F32), newUpcastKernel(engine.BF16), newUpcastKernel(engine.F16)},
	transpose:   [3]packKernel{newTransposeKernel(engine.F32), newTransposeKernel(engine.BF16), newTransposeKernel(engine.F16)},

	add: add, scaleAndShift: scaleAndShift, sumSquares: sumSquares, updateAdamW: updateAdamW, applyRoPE: applyRoPE,
	normalize: normalize, normalizeGrad: normalizeGrad, multiplyAdd: multiplyAdd,
	softmax: softmax, applyMask: applyMask, softmaxColumns: softmaxColumns, softmaxColumnsGrad: softmaxColumnsGrad,
	sigmoid: newActivationKernels(sigmoid), normalCDF: newActivationKernels(normalCDF),
}

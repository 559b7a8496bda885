package cpu

import (
	"encoding/binary"
	"math"

	"sketchlab/engine"
)

// transposeBlockSize is the minimum number of rows and columns for the transpose kernels.
const transposeBlockSize = 8

// copyOperand upcasts src into the float32 rows of dst.
func (k *kernelSet) copyOperand(dst []float32, stride int, src operand) {
	switch {
	case !src.isTransposed && src.cols >= k.lanes:
		k.upcast[src.dtype](dst, stride, src.data, src.stride, src.rows, src.cols)
	case !src.isTransposed:
		portable.upcast[src.dtype](dst, stride, src.data, src.stride, src.rows, src.cols)
	case min(src.rows, src.cols) >= transposeBlockSize:
		k.transpose[src.dtype](dst, stride, src.data, src.stride, src.cols, src.rows)
	default:
		portable.transpose[src.dtype](dst, stride, src.data, src.stride, src.cols, src.rows)
	}
}

// copyMatrix copies src into dst, which may be transposed.
func (k *kernelSet) copyMatrix(dst, src matrix) {
	if dst.step == 1 {
		k.copyOperand(dst.data, dst.stride, src.asOperand())
	} else {
		k.copyOperand(dst.data, dst.step, src.asOperand().transposed())
	}
}

// convertToFloat32 fills dst with elements of type t.
func (k *kernelSet) convertToFloat32(dst []float32, t engine.DType, src []byte) {
	if t == engine.F32 {
		copy(asBytes(dst), src)
		return
	}
	k.copyOperand(dst, 0, operand{data: src, dtype: t, rows: 1, cols: len(dst)})
}

func loadElement(t engine.DType, row []byte, j int) float32 {
	if t == engine.F32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(row[4*j:]))
	}
	return t.Upcast(binary.LittleEndian.Uint16(row[2*j:]))
}

// newUpcastKernel returns the kernel dst[i][j] = src[i][j].
func newUpcastKernel(t engine.DType) packKernel {
	return func(dst []float32, dstStride int, src []byte, srcStride, rows, cols int) {
		for i := range rows {
			for j := range cols {
				dst[i*dstStride+j] = loadElement(t, src[i*srcStride:], j)
			}
		}
	}
}

// newTransposeKernel returns the kernel dst[j][i] = src[i][j].
func newTransposeKernel(t engine.DType) packKernel {
	return func(dst []float32, dstStride int, src []byte, srcStride, rows, cols int) {
		for i := range rows {
			for j := range cols {
				dst[j*dstStride+i] = loadElement(t, src[i*srcStride:], j)
			}
		}
	}
}

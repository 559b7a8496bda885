//go:build gpu

package cuda

import (
	"errors"
	"sync"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

var blas struct {
	statusString func(status int32) string
	create       func(handle *uintptr) int32
	destroy      func(handle uintptr) int32
	setStream    func(handle, stream uintptr) int32
	gemm         func(handle uintptr, transA, transB, m, n, k int32,
		alpha *float32, a cu.DevicePtr, aType, lda int32, b cu.DevicePtr, bType, ldb int32,
		beta *float32, c cu.DevicePtr, cType, ldc, computeType, algorithm int32) int32
}

// From library_types.h and cublas_api.h.
const (
	cudaR32F          = 0
	cudaR16BF         = 14
	cublasOpN         = 0
	cublasOpT         = 1
	cublasCompute32F  = 68
	cublasPedantic32F = 69
	cublasGemmDefault = -1
)

var loadBLAS = sync.OnceValue(func() error {
	return bindSymbols(listLibraryNames("libcublas"), map[string]any{
		"cublasGetStatusString": &blas.statusString,
		"cublasCreate_v2":       &blas.create,
		"cublasDestroy_v2":      &blas.destroy,
		"cublasSetStream_v2":    &blas.setStream,
		"cublasGemmEx":          &blas.gemm,
	})
})

func convertBLASStatus(status int32) error {
	if status == 0 {
		return nil
	}
	return errors.New(blas.statusString(status))
}

// MatMul implements [engine.Backend].
func (b *Backend) MatMul(p engine.MatMul) {
	defer b.beginCall().endCall()
	rows, depth := p.A.Rows, p.A.Cols
	if p.TransA {
		rows, depth = depth, rows
	}
	checkShape(rows, p.C.Cols, p.C, p.Addend)
	checkShape(1, p.C.Cols, p.Bias)
	if p.TransB {
		checkShape(p.C.Cols, depth, p.B)
	} else {
		checkShape(depth, p.C.Cols, p.B)
	}
	if depth == 0 || p.C.Len() == 0 {
		b.applyEpilogue(p, 0, rows, null)
		return
	}
	b.multiplyOperands(p, b.getOperand(p.A, false), b.getOperand(p.B, !p.TransA)) // only a weight's gradient has Aᵀ
}

// multiplyOperands computes p with the given operands for A and B. cuBLAS gets only aligned
// addresses and padded rows: a part of C that lacks either is computed in scratch memory.
func (b *Backend) multiplyOperands(p engine.MatMul, left, right operand) {
	depth := b.padDepth(p, left, right)
	rows, cols := p.C.Rows, roundUp(p.C.Cols, padding)
	gemm := func(c cu.DevicePtr, first, rows int, add bool) {
		from := b.sliceOperand(left, first, rows)
		if p.TransA {
			from.ptr = left.ptr + cu.DevicePtr(first*b.operandType.Size())
		}
		b.launchGEMM(c, from, right, p.TransA, p.TransB, rows, cols, depth, add)
	}

	directRows, scratchRows := 0, 0 // rows written directly to C; rows per GEMM into scratch memory
	switch {
	case p.DecodeMode && !p.TransA:
		scratchRows = decodeRows // a fixed shape gives cuBLAS the same summation order for every batch
	case cols != p.C.Cols || b.getAddress(p.C)%16 != 0:
		scratchRows = roundUp(rows, padding)
	case p.TransA:
		directRows, scratchRows = rows-rows%padding, padding
	default:
		directRows = rows
	}
	if directRows > 0 {
		add := p.Addend.Exists() || p.Bias.Exists()
		if add {
			b.applyEpilogue(p, 0, directRows, null)
		}
		gemm(b.prepareOutput(p.C), 0, directRows, add)
	}
	if directRows < rows {
		sums := b.allocateScratch(4 * scratchRows * cols)
		for first := directRows; first < rows; first += scratchRows {
			gemm(sums, first, scratchRows, false)
			b.applyEpilogue(p, first, min(first+scratchRows, rows), sums)
		}
	}
}

// padDepth returns the GEMM's inner dimension. If that dimension runs along one operand's
// rows it includes their padding, and the other operand gets matching rows of zeros.
func (b *Backend) padDepth(p engine.MatMul, left, right operand) int {
	padRows := func(s operand) int {
		rows := roundUp(s.rows, padding)
		b.clearBytes(b.sliceOperand(s, s.rows, 0).ptr, (rows-s.rows)*s.stride()*b.operandType.Size())
		return rows
	}
	switch {
	case p.TransA && p.TransB:
		return padRows(left)
	case p.TransA:
		return left.rows
	case p.TransB:
		return left.stride()
	}
	return padRows(right)
}

// applyEpilogue sets rows [first, end) of C to Addend + Bias + sums. sums has padded rows, or is null.
func (b *Backend) applyEpilogue(p engine.MatMul, first, end int, sums cu.DevicePtr) {
	if sums == null && !p.Bias.Exists() && p.Addend == p.C {
		return
	}
	c, addend := p.C.Slice(first, end), sliceOptional(p.Addend, first, end)
	b.launchKernel("apply_epilogue", newQuadGrid(c.Rows, c.Cols), b.prepareOutput(c), addend, p.Bias, sums, c.Rows, c.Cols, roundUp(c.Cols, padding))
}

// sliceOptional is Slice for a tensor that may be absent.
func sliceOptional(t engine.Tensor, first, end int) engine.Tensor {
	if !t.Exists() {
		return t
	}
	return t.Slice(first, end)
}

// launchGEMM sets or adds to a dense c. cuBLAS's matrices are column-major, so it computes
// cᵀ = op(right)ᵀ × op(left)ᵀ.
func (b *Backend) launchGEMM(c cu.DevicePtr, left, right operand, transLeft, transRight bool, rows, cols, depth int, add bool) {
	var dataType, computeType int32 = cudaR16BF, cublasCompute32F
	if b.operandType == engine.F32 {
		dataType, computeType = cudaR32F, cublasPedantic32F
	}
	op := func(transposed bool) int32 {
		if transposed {
			return cublasOpT
		}
		return cublasOpN
	}
	var alpha, beta float32 = 1, 0
	if add {
		beta = 1
	}
	b.checkError("running cublasGemmEx", convertBLASStatus(blas.gemm(b.blas, op(transRight), op(transLeft), int32(cols), int32(rows), int32(depth),
		&alpha, right.ptr, dataType, int32(right.stride()), left.ptr, dataType, int32(left.stride()),
		&beta, c, cudaR32F, int32(cols), computeType, cublasGemmDefault)))
}

//go:build gpu

// Package cuda is the backend for NVIDIA GPUs, from Ampere on. It needs the build
// tag gpu. docs/cuda.md gives its design.
//
// Each file holds the methods that launch one family of kernels, which is the file
// of the same name in kernels/. Calls are asynchronous, and only those that return
// values synchronize the stream. A device error, such as out of memory, panics with an error.
package cuda

import (
	"fmt"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

// Backend implements [engine.Backend] on one GPU, except for batch invariance: cuBLAS
// chooses a GEMM's summation order by its shape, so outside decode mode a row's
// rounding depends on the row count.
type Backend struct {
	ordinal     int
	device      cu.Device
	context     cu.CUContext
	stream      cu.Stream
	blas        uintptr
	modules     map[program]*module
	operandType engine.DType // the type that GEMM operands are cast to

	pool       pool
	staging    stagingArea
	persistent map[*operandCopy]bool
	recent     []*operandCopy // least recently used first
	transfers  []transfer     // not yet launched
	table      descriptorTable
	rowCopies  []rowCopy

	depth       int     // nesting depth of beginCall
	callCount   int     // completed top-level calls
	pendingFree []block // returned to the pool when the current call ends
	closed      bool
}

var _ engine.Backend = (*Backend)(nil)

// New returns a backend on the GPU with the given ordinal. Its matrix products
// have bf16 operands and accumulate in float32.
func New(ordinal int) (*Backend, error) { return newBackend(ordinal, engine.BF16) }

// NewExact is like [New], but keeps operands in float32. It is many times slower, and
// distinguishes a bug from rounding error.
func NewExact(ordinal int) (*Backend, error) { return newBackend(ordinal, engine.F32) }

func newBackend(ordinal int, operandType engine.DType) (_ *Backend, err error) {
	gpus, err := Devices()
	switch {
	case err != nil:
		return nil, err
	case ordinal < 0 || ordinal >= len(gpus):
		return nil, fmt.Errorf("there is no GPU %d: the driver finds %d", ordinal, len(gpus))
	case gpus[ordinal].Capability < 80:
		return nil, fmt.Errorf("GPU %d, %s, has no bf16: compute capability 8.0 or later is needed", ordinal, gpus[ordinal].Name)
	}
	if err := loadBLAS(); err != nil {
		return nil, fmt.Errorf("loading cuBLAS: %w", err)
	}
	b := &Backend{ordinal: ordinal, operandType: operandType, modules: map[program]*module{}, persistent: map[*operandCopy]bool{}}
	b.pool.allocated = map[cu.DevicePtr]bool{}
	if b.device, err = cu.GetDevice(ordinal); err == nil {
		b.context, err = b.device.RetainPrimaryCtx()
	}
	if err != nil {
		return nil, fmt.Errorf("opening GPU %d, which may be out of memory or in exclusive use: %w", ordinal, err)
	}
	if err := b.tryCall(b.initialize); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Backend) initialize() {
	var err error
	b.stream, err = cu.MakeStream(cu.NonBlocking)
	b.checkError("creating a stream", err)
	b.checkError("pinning host memory", b.staging.open())
	b.checkError("creating a cuBLAS handle", convertBLASStatus(blas.create(&b.blas)))
	b.checkError("setting the cuBLAS stream", convertBLASStatus(blas.setStream(b.blas, b.streamHandle())))
	b.loadModule(0) // report NVRTC errors before the first kernel launch
}

// Close frees all of b's device resources. It also works after a device error.
func (b *Backend) Close() {
	if b.closed {
		return
	}
	b.transfers = nil
	_ = b.tryCall(func() { // errors during cleanup are not recoverable
		_ = b.stream.Synchronize()
		if b.blas != 0 {
			blas.destroy(b.blas)
		}
		for _, m := range b.modules {
			_ = m.Unload()
		}
		b.pool.close()
		b.staging.close()
		_ = b.stream.Destroy()
	})
	b.closed = true
	_ = b.device.ReleasePrimaryCtx()
}

// beginCall starts a backend call: defer b.beginCall().endCall(). The current context is
// thread-local, so the goroutine is locked to its OS thread until the call ends.
func (b *Backend) beginCall() *Backend {
	if b.closed {
		panic("cuda: the backend is closed")
	}
	if b.depth == 0 {
		runtime.LockOSThread()
		if err := cu.PushCurrentCtx(b.context); err != nil {
			runtime.UnlockOSThread()
			b.checkError("pushing the context", err)
		}
	}
	b.depth++
	if len(b.transfers) > 0 {
		defer b.endCallOnPanic()
		b.flushTransfers()
	}
	return b
}

// endCallOnPanic replaces the caller's endCall, which is not yet deferred.
func (b *Backend) endCallOnPanic() {
	if cause := recover(); cause != nil {
		b.endCall()
		panic(cause)
	}
}

func (b *Backend) endCall() {
	b.depth--
	if b.depth > 0 {
		return
	}
	b.callCount++
	b.trimCopies(maxRecentCopies)
	for _, block := range b.pendingFree {
		b.pool.returnBlock(block)
	}
	b.pendingFree = b.pendingFree[:0]
	_, _ = cu.PopCurrentCtx() // fails only if pushing did
	runtime.UnlockOSThread()
}

// A deviceError is a panic value for a driver error or resource limit, as opposed to a bug in the caller.
type deviceError struct{ error }

func (e deviceError) Unwrap() error { return e.error }

func (b *Backend) checkError(operation string, err error) {
	if err != nil {
		panic(deviceError{fmt.Errorf("GPU %d: %s: %w", b.ordinal, operation, err)})
	}
}

// tryCall runs call in b's context, and recovers a [deviceError] as its result.
func (b *Backend) tryCall(call func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case deviceError:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	defer b.beginCall().endCall()
	call()
	return nil
}

func (b *Backend) streamHandle() uintptr { return uintptr(unsafe.Pointer(b.stream.C())) }

// checkShape panics unless every tensor that exists is [rows, cols]. Kernels do not check
// bounds, so every method checks shapes before its first launch.
func checkShape(rows, cols int, tensors ...engine.Tensor) {
	for _, t := range tensors {
		if t.Exists() && (t.Rows != rows || t.Cols != cols) {
			panic(fmt.Sprintf("cuda: got a tensor of shape [%d, %d], expected [%d, %d]", t.Rows, t.Cols, rows, cols))
		}
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// Package cpu is the CPU backend. It selects AVX-512, AVX2, NEON or portable Go kernels at run
// time, and needs no cgo.
//
// Each file holds one family of kernels: the method that parallelizes it over the thread pool, and
// the portable reference kernel that the assembly must match.
package cpu

import (
	"fmt"
	"runtime"

	"sketchlab/engine"
)

//go:generate go run ./internal/asmgen -isa avx2 -out avx2_amd64.s -stubs avx2_amd64.go -pkg cpu
//go:generate go run ./internal/asmgen -isa avx512 -out avx512_amd64.s -stubs avx512_amd64.go -pkg cpu

// Backend implements [engine.Backend].
type Backend struct {
	kernels     *kernelSet
	pool        *threadPool
	mappings    map[*buffer]bool
	partialSums scratchBuffer // partial sums, which are reduced in a fixed order
	// State of the current call, reused to avoid allocations in a decode step.
	decodeGEMM decodeGEMM
	layout     attentionLayout
}

var _ engine.Backend = (*Backend)(nil)

// New returns a backend with the fastest kernels that the CPU supports, on GOMAXPROCS threads.
func New() *Backend { return newBackend(detectKernelSets()[0], runtime.GOMAXPROCS(0)) }

// KernelSets lists the kernel sets that the CPU supports, fastest first.
func KernelSets() (names []string) {
	for _, k := range detectKernelSets() {
		names = append(names, k.name)
	}
	return names
}

// NewWithKernels returns a backend with one of the sets that [KernelSets] lists.
func NewWithKernels(name string, threads int) (*Backend, error) {
	for _, k := range detectKernelSets() {
		if k.name == name {
			return newBackend(k, threads), nil
		}
	}
	return nil, fmt.Errorf("unsupported kernel set %q; this CPU supports %q", name, KernelSets())
}

func newBackend(k *kernelSet, threads int) *Backend {
	return &Backend{kernels: k, pool: newThreadPool(k, threads), mappings: map[*buffer]bool{}}
}

// Close stops the threads and frees every buffer.
func (b *Backend) Close() {
	b.pool.stop()
	for buffer := range b.mappings {
		buffer.Free()
	}
}

// checkShapes panics unless every tensor that exists has the shape of the first. Assembly does not
// check bounds, so every method checks before it calls any.
func checkShapes(first engine.Tensor, others ...engine.Tensor) {
	for _, t := range others {
		if t.Exists() && (t.Rows != first.Rows || t.Cols != first.Cols) {
			panic(fmt.Sprintf("cpu: got a tensor of shape [%d, %d], expected [%d, %d]", t.Rows, t.Cols, first.Rows, first.Cols))
		}
	}
}

func makeShape(rows, cols int) engine.Tensor { return engine.Tensor{Rows: rows, Cols: cols} }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }

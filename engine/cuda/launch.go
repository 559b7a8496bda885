//go:build gpu

package cuda

import (
	"fmt"
	"math"
	"unsafe"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

// blockThreads is the default number of threads in a thread block.
const blockThreads = 256

// A grid is the configuration of one kernel launch.
type grid struct {
	x, y, z     int
	threads     int // per block
	sharedBytes int // dynamic shared memory per block
	sliceSize   int // selects the program that contains the kernel
}

// newThreadGrid returns a grid with at least n threads.
func newThreadGrid(n int) grid {
	return grid{x: ceilDiv(n, blockThreads), y: 1, z: 1, threads: blockThreads}
}

// newQuadGrid returns a grid with a thread for every four elements of each row.
func newQuadGrid(rows, cols int) grid { return newThreadGrid(rows * ceilDiv(cols, 4)) }

// newRowGrid returns a grid with a block for each row of x. The block size, and
// therefore a row's summation order, depends only on x.Cols.
func newRowGrid(x engine.Tensor) grid {
	return grid{x: x.Rows, y: 1, z: 1, threads: min(max(roundUp(x.Cols/8, 32), 32), 1024)}
}

type module struct {
	cu.Module
	functions map[string]cu.Function
}

func (b *Backend) loadModule(sliceSize int) *module {
	p := program{b.operandType, sliceSize}
	if b.modules[p] == nil {
		gpus, _ := Devices() // succeeded in newBackend
		image, err := p.getImage(gpus[b.ordinal].Capability)
		b.checkError("compiling kernels", err)
		loaded, err := cu.LoadData(image)
		b.checkError("loading kernels", err)
		b.modules[p] = &module{loaded, map[string]cu.Function{}}
	}
	return b.modules[p]
}

func (b *Backend) getFunction(kernel string, g grid) cu.Function {
	m := b.loadModule(g.sliceSize)
	f, found := m.functions[kernel]
	if !found {
		var err error
		f, err = m.Function(kernel)
		if err == nil && g.sharedBytes > 0 {
			err = setSharedMemoryLimit(f, g.sharedBytes)
		}
		b.checkError("finding the kernel "+kernel, err)
		m.functions[kernel] = f
	}
	return f
}

// launchKernel enqueues a kernel, unless its grid is empty. A tensor argument is
// float32 and read-only; an output is passed through [Backend.prepareOutput].
func (b *Backend) launchKernel(kernel string, g grid, arguments ...any) {
	if g.x*g.y*g.z == 0 {
		return
	}
	words, pointers := make([]uint64, len(arguments)), make([]unsafe.Pointer, len(arguments))
	for i, argument := range arguments {
		words[i], pointers[i] = b.encodeArgument(argument), unsafe.Pointer(&words[i])
	}
	if err := b.getFunction(kernel, g).Launch(g.x, g.y, g.z, g.threads, 1, 1, g.sharedBytes, b.stream, pointers); err != nil {
		b.checkError("launching "+kernel, err)
	}
}

// encodeArgument returns a kernel argument as a 64-bit word: a pointer, a long or a float.
func (b *Backend) encodeArgument(argument any) uint64 {
	switch a := argument.(type) {
	case engine.Tensor:
		return uint64(b.getF32Address(a))
	case cu.DevicePtr:
		return uint64(a)
	case int:
		return uint64(a)
	case engine.DType:
		return uint64(a)
	case float32:
		return uint64(math.Float32bits(a))
	case bool:
		if a {
			return 1
		}
		return 0
	}
	panic(fmt.Sprintf("cuda: unsupported kernel argument type %T", argument))
}

// null is an absent argument.
const null cu.DevicePtr = 0

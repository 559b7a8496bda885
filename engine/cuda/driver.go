//go:build gpu

package cuda

/*
#cgo LDFLAGS: -L${SRCDIR}/nodriver -ldl
#include <cuda.h>
CUresult startDriver(uintptr_t handle);
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// A Device is one GPU.
type Device struct {
	Name string
	// Memory is the total device memory, in bytes.
	Memory int64
	// Capability is the compute capability: 80 for an A100, 90 for an H100.
	Capability int
}

// Devices lists the GPUs that this process may use, by ordinal. It allocates no
// device memory. If there is no GPU, the error gives the cause.
func Devices() ([]Device, error) { return devices() }

var devices = sync.OnceValues(func() ([]Device, error) {
	if err := startDriver(); err != nil {
		return nil, err
	}
	count, err := cu.NumDevices()
	if err != nil {
		return nil, fmt.Errorf("counting the GPUs: %w", err)
	}
	if count == 0 {
		return nil, errNoGPU
	}
	gpus := make([]Device, count)
	for i := range gpus {
		if gpus[i], err = queryDevice(i); err != nil {
			return nil, fmt.Errorf("querying GPU %d: %w", i, err)
		}
	}
	return gpus, nil
})

var errNoGPU = errors.New("the NVIDIA driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES")

func startDriver() error {
	driver, err := openLibrary("libcuda.so.1")
	if err != nil {
		return fmt.Errorf("this machine has no NVIDIA driver: %w", err)
	}
	switch status := C.startDriver(C.uintptr_t(driver)); {
	case status == C.CUDA_ERROR_NO_DEVICE:
		return errNoGPU
	case status != C.CUDA_SUCCESS:
		return fmt.Errorf("the NVIDIA driver does not start (CUDA error %d); see nvidia-smi", status)
	case cu.Version() < 12000:
		return fmt.Errorf("the NVIDIA driver is for CUDA %d, and 12 or later is needed", cu.Version()/1000)
	}
	return nil
}

func queryDevice(ordinal int) (Device, error) {
	d, err := cu.GetDevice(ordinal)
	if err != nil {
		return Device{}, err
	}
	name, nameErr := d.Name()
	memory, memoryErr := d.TotalMem()
	major, majorErr := d.Attribute(cu.ComputeCapabilityMajor)
	minor, minorErr := d.Attribute(cu.ComputeCapabilityMinor)
	return Device{name, memory, 10*major + minor}, errors.Join(nameErr, memoryErr, majorErr, minorErr)
}

// The calls below are those that package cu lacks.

func convertDriverStatus(status C.CUresult) error {
	if status == C.CUDA_SUCCESS {
		return nil
	}
	return fmt.Errorf("CUDA error %d", status)
}

// allocatePinned returns page-locked host memory, for asynchronous copies.
func allocatePinned(size int) ([]byte, error) {
	var p unsafe.Pointer
	if err := convertDriverStatus(C.cuMemAllocHost(&p, C.size_t(size))); err != nil { //nolint:gocritic // it misreads what cgo generates
		return nil, err
	}
	return unsafe.Slice((*byte)(p), size), nil
}

// setSharedMemoryLimit lets f be launched with more than 48 KiB of shared memory.
func setSharedMemoryLimit(f cu.Function, size int) error {
	handle := *(*C.CUfunction)(unsafe.Pointer(&f)) // its only field
	return convertDriverStatus(C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(size)))
}

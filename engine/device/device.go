// Package device selects the device that a model runs on, and opens its backend.
//
// CUDA is available only with the build tag gpu. Other builds need no cgo.
package device

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
)

// The names that [Select] accepts.
const (
	Auto = "auto" // a GPU if there is one, and otherwise the CPU
	CPU  = "cpu"
	CUDA = "cuda"
)

// Variable is the environment variable in which the host passes a plugin its device, in the format
// of [Device.String] and PyTorch.
const Variable = "SKETCHLAB_DEVICE"

// A Device is the CPU, which is the zero Device, or one GPU.
type Device struct {
	CUDA    bool
	Ordinal int // the index among the GPUs visible to the process
}

// String returns "cpu" or "cuda:N".
func (d Device) String() string {
	if d.CUDA {
		return CUDA + ":" + strconv.Itoa(d.Ordinal)
	}
	return CPU
}

// Select resolves a device name for this process. The processes on a node are assigned its GPUs
// round-robin.
func Select(name string) (Device, error) {
	switch name {
	case CPU:
		return Device{}, nil
	case Auto, CUDA:
		count, err := countGPUs()
		if err == nil {
			return Device{CUDA: true, Ordinal: getLocalRank() % count}, nil
		} else if name == Auto {
			return Device{}, nil
		}
		return Device{}, fmt.Errorf("device %q: %w", name, err)
	}
	return Device{}, fmt.Errorf("the device must be %s, %s or %s, not %q", Auto, CPU, CUDA, name)
}

// LocalRankVariable holds a process's local rank after it has removed its launcher's variables from
// the environment that plugins inherit.
const LocalRankVariable = "SKETCHLAB_LOCAL_RANK"

// getLocalRank returns this process's index among the ranks on its node. Slurm's variable has the
// lowest priority, because the ranks of an mpirun inside a job inherit the job's value.
func getLocalRank() int {
	for _, name := range []string{LocalRankVariable, "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"} {
		if rank, err := strconv.Atoi(os.Getenv(name)); err == nil && rank >= 0 {
			return rank
		}
	}
	return 0
}

// Open returns a new backend on d.
func (d Device) Open() (engine.Backend, error) {
	if !d.CUDA {
		return cpu.New(), nil
	}
	backend, err := openGPU(d.Ordinal)
	if err != nil {
		return nil, fmt.Errorf("device %s: %w", d, err)
	}
	return backend, nil
}

// TotalMemory returns a GPU's memory capacity in bytes.
func (d Device) TotalMemory() (int64, error) {
	if !d.CUDA {
		return 0, fmt.Errorf("device %s has no memory of its own", d)
	}
	return queryGPUMemory(d.Ordinal)
}

// Open returns a new backend on the device that [Select] returns.
func Open(name string) (engine.Backend, error) {
	d, err := Select(name)
	if err != nil {
		return nil, err
	}
	return d.Open()
}

// OfHost returns a new backend for a plugin, on its host's device. A plugin that was built without
// CUDA logs a warning and uses the CPU.
func OfHost() (engine.Backend, error) {
	name := os.Getenv(Variable)
	if name == "" || name == CPU {
		return Device{}.Open()
	}
	suffix, isCUDA := strings.CutPrefix(name, CUDA+":")
	ordinal, err := strconv.Atoi(suffix)
	if !isCUDA || err != nil {
		return nil, fmt.Errorf("%s must be %s or %s:N, not %q", Variable, CPU, CUDA, name)
	}
	if !HasCUDA {
		fmt.Fprintf(os.Stderr, "running on the CPU: build this plugin with -tags gpu for it to use %s\n", name)
	}
	return Device{CUDA: HasCUDA, Ordinal: ordinal}.Open()
}

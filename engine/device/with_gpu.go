//go:build gpu

package device

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
)

// HasCUDA reports whether this build can use a GPU.
const HasCUDA = true

func countGPUs() (int, error) {
	gpus, err := cuda.Devices()
	if err != nil {
		return 0, fmt.Errorf(`%w; run on a machine with a GPU, or choose the device "cpu" or "auto"`, err)
	}
	return len(gpus), nil
}

func openGPU(ordinal int) (engine.Backend, error) { return cuda.New(ordinal) }

func queryGPUMemory(ordinal int) (int64, error) {
	gpus, err := cuda.Devices()
	if err != nil {
		return 0, err
	} else if ordinal < 0 || ordinal >= len(gpus) {
		return 0, fmt.Errorf("GPU ordinal %d is out of range: %d GPUs are visible", ordinal, len(gpus))
	}
	return gpus[ordinal].Memory, nil
}

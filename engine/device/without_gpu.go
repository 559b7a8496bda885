//go:build !gpu

package device

import (
	"errors"

	"sketchlab/engine"
)

// HasCUDA reports whether this build can use a GPU.
const HasCUDA = false

var errBuiltWithoutCUDA = errors.New(`this program was built without CUDA; build it with "go build -tags gpu", as docs/install.md explains, or choose the device "cpu" or "auto"`)

func countGPUs() (int, error)             { return 0, errBuiltWithoutCUDA }
func openGPU(int) (engine.Backend, error) { return nil, errBuiltWithoutCUDA }
func queryGPUMemory(int) (int64, error)   { return 0, errBuiltWithoutCUDA }

//go:build mpi && !gpu

package cluster

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/ranks"
)

func connectGPU(_ *ranks.Group, b engine.Backend) (engine.Collective, error) {
	return nil, fmt.Errorf("this program has no collectives for a %T", b)
}

//go:build mpi && gpu

package cluster

import (
	"sketchlab/engine"
	"sketchlab/engine/cuda"
	"sketchlab/engine/ranks"
)

// connectGPU joins the ranks' GPUs with NCCL. Only rank 0's ID is used, but creating
// one verifies that a rank has the library before any other blocks on it.
func connectGPU(g *ranks.Group, b engine.Backend) (engine.Collective, error) {
	id, err := cuda.NewUniqueID()
	if err != nil {
		return nil, err
	}
	ids, err := ranks.AllGather(g, id)
	if err != nil {
		return nil, err
	}
	return b.(*cuda.Backend).Join(ids[0], g.Rank(), g.Size())
}

//go:build !mpi

package cluster

import "errors"

// HasMPI reports whether this program was built with MPI.
const HasMPI = false

func initMPI(int) (world, error) {
	return world{}, errors.New(`this program was built without MPI; build it with "go build -tags mpi", as docs/scaling.md explains`)
}

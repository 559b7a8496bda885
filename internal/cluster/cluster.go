// Package cluster joins the processes that mpirun or srun has started into a
// [ranks.Group].
//
// MPI is available only in a build with the tag mpi. Other builds need no cgo.
package cluster

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"sketchlab/engine/device"
	"sketchlab/engine/ranks"
)

// StandaloneVariable names the environment variable that makes a process ignore the
// other ranks of its launcher.
const StandaloneVariable = "SKETCHLAB_ALONE"

// sizeVariables hold the world size under Open MPI, MPICH and srun. Slurm's comes
// last, since it counts nodes for an mpirun inside a job. It is the step's task
// count, because a batch script runs once regardless of its job's task count.
var sizeVariables = []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}

// WorldSize returns how many ranks were started together, this one included.
func WorldSize() int {
	for _, name := range sizeVariables {
		if size, err := strconv.Atoi(os.Getenv(name)); err == nil && os.Getenv(StandaloneVariable) == "" {
			return max(size, 1)
		}
	}
	return 1
}

// A world is this rank's handle on an initialized MPI job.
type world struct {
	transport ranks.Transport
	rank      int
	finalize  func()
}

// Join waits for the other ranks, and returns their group, which is nil if there are
// none. Every rank must call leave before it exits, and a process may join only once.
func Join() (g *ranks.Group, leave func(), err error) {
	if os.Getenv(StandaloneVariable) == "" {
		defer unsetLauncherVariables()
	}
	size := WorldSize()
	if size == 1 {
		return nil, func() {}, nil
	}
	w, err := initMPI(size)
	if err != nil {
		return nil, nil, fmt.Errorf("started as one of %d ranks, but %w (to run independent copies, set %s=1)", size, err, StandaloneVariable)
	}
	affinities, err := ranks.AllGather(ranks.New(w.transport, w.rank, make([]string, size)), readAffinity())
	if err != nil {
		w.transport.Abort(err)
	}
	nodes := make([]string, size)
	for rank, affinity := range affinities {
		nodes[rank] = affinity.Node
	}
	limitThreads(affinities[w.rank].computeThreadCount(runtime.GOMAXPROCS(0), affinities))
	g = ranks.New(w.transport, w.rank, nodes)
	local, _ := g.LocalRank()
	os.Setenv(device.LocalRankVariable, strconv.Itoa(local))
	return g, w.finalize, nil
}

// unsetLauncherVariables removes the variables from which a child process, such as a plugin
// that imports mpi4py or Lightning, would infer that it is this rank.
func unsetLauncherVariables() {
	prefixes := []string{"OMPI_", "PMIX_", "PMI_", "HYDRA_", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}
	if !slices.ContainsFunc(sizeVariables, func(name string) bool { return os.Getenv(name) != "" }) {
		return
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			os.Unsetenv(name)
		}
	}
}

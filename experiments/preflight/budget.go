package preflight

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"sketchlab/engine/device"
)

// These environment variables override the memory that the host, and a GPU, are assumed to have.
const (
	hostMemoryVariable = "SKETCHLAB_MEMORY_GB"
	gpuMemoryVariable  = "SKETCHLAB_GPU_MEMORY_GB"
)

// usableFraction is the fraction of the memory that work may fill before a stage recomputes or
// a task waits. The rest is for plugins, other programs and the estimate's error.
const usableFraction = 0.75

// A Placement says where work runs. The zero Placement is one rank on this machine's CPU.
//
// A device changes only how results are rounded, so it is part of no identity. The inputs of
// identities, such as an encoder's probe, are computed on the CPU. Any machine therefore finds
// the results of any other.
type Placement struct {
	Device device.Device
	// DeviceErr is why this machine lacks the GPU that the work is meant for.
	DeviceErr error
	// The number of ranks in all, and on this machine.
	RankCount, LocalRankCount int
}

// UsesGPU reports whether the work is meant for a GPU, on this machine or another.
func (p Placement) UsesGPU() bool { return p.Device.CUDA || p.DeviceErr != nil }

// A Budget is the memory that work must fit in, and the ranks that use it.
type Budget struct {
	hostBytes                 float64
	gpuBytes                  float64 // of each rank's GPU: 0 for work on the CPU, and infinite if unknown
	rankCount, localRankCount int
}

// GetBudget returns the memory of the placement.
func (p Placement) GetBudget() (b Budget, err error) {
	b = Budget{rankCount: max(p.RankCount, 1), localRankCount: max(p.LocalRankCount, 1)}
	if b.hostBytes, err = getMemoryBytes(hostMemoryVariable, queryHostMemory); err != nil || !p.UsesGPU() {
		return b, err
	}
	b.gpuBytes, err = getMemoryBytes(gpuMemoryVariable, func() (float64, error) {
		if p.DeviceErr != nil {
			return math.Inf(1), nil
		}
		total, err := p.Device.TotalMemory()
		return float64(total), err
	})
	return b, err
}

// GetUsableBytes returns the device memory that work may plan to fill.
func (b Budget) GetUsableBytes() float64 { return usableFraction * b.getDeviceBytes() }

func (b Budget) isGPU() bool { return b.gpuBytes > 0 }

// getDeviceBytes returns the size of the memory that holds the model.
func (b Budget) getDeviceBytes() float64 { return cmp.Or(b.gpuBytes, b.hostBytes) }

// sumOverRanks returns the device memory in use if every rank allocates size bytes.
func (b Budget) sumOverRanks(size float64) float64 {
	if b.isGPU() {
		return size
	}
	return float64(b.localRankCount) * size
}

// getShardSize returns the largest shard of count elements.
func (b Budget) getShardSize(count int) int { return (count + b.rankCount - 1) / b.rankCount }

// queryHostMemory returns the bytes that this process may use.
func queryHostMemory() (float64, error) {
	total, err := memlimit.FromSystem()
	if err != nil {
		return 0, fmt.Errorf("querying the machine's memory: %w; set %s", err, hostMemoryVariable)
	}
	if limit, err := memlimit.FromCgroup(); err == nil { // most processes have no cgroup limit
		total = min(total, limit)
	}
	return float64(total), nil
}

// getMemoryBytes returns the size that an environment variable gives in GB, or else calls query.
func getMemoryBytes(variable string, query func() (float64, error)) (float64, error) {
	text := os.Getenv(variable)
	if text == "" {
		return query()
	}
	gigabytes, err := strconv.ParseFloat(text, 64)
	if err != nil || !(gigabytes > 0) {
		return 0, fmt.Errorf("%s must be a positive number, not %q", variable, text)
	}
	return gigabytes * 1e9, nil
}

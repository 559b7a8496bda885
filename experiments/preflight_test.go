package experiments

import (
	"errors"
	"math"
	"testing"

	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
)

// The model is wide and its batch short, so that the weights dominate.
func TestMemoryEstimateFollowsDeviceAndRanks(t *testing.T) {
	f := newFixture(t, t.TempDir())
	var paramCount float64
	estimate := func(deviceErr error, rankCount int) preflight.Estimate {
		f.placement = preflight.Placement{DeviceErr: deviceErr, RankCount: rankCount, LocalRankCount: rankCount}
		job := f.planJob("model.width=512", "model.layers=4", "model.heads=4", "train.batch_size=1", "decoder.plugin=text", "eval=[]")
		checked, err := f.launcher.Checker.CheckJobs(t.Context(), []*plan.Job{job}, &rundir.Reader{Dir: f.dir})
		requireNoError(t, err)
		paramCount = float64(job.Source.Summary.ParamCount)
		return checked[0].Memory
	}
	noGPU := errors.New("no GPU")
	cpu1, cpu4 := estimate(nil, 1), estimate(nil, 4)
	gpu1, gpu4 := estimate(noGPU, 1), estimate(noGPU, 4)
	for _, test := range []struct {
		name             string
		total            float64
		expectedPerParam float64
	}{
		{"one rank on the CPU", cpu1.DeviceBytes - preflight.ProgramBytes, 4 + 16},
		{"four ranks on the CPU", cpu4.DeviceBytes - 4*preflight.ProgramBytes, 4 + 4*4 + 12},
		{"one GPU", gpu1.DeviceBytes - preflight.CUDABytes, 16},
		{"one of four GPUs", gpu4.DeviceBytes - preflight.CUDABytes, 4 + 12.0/4},
	} {
		if got := test.total / paramCount; got < test.expectedPerParam || got > 1.25*test.expectedPerParam {
			t.Errorf("%s: got %.1f bytes for each parameter, expected a little over %v", test.name, got, test.expectedPerParam)
		}
	}
	if cpu4.HostBytes != 0 || math.Abs(gpu4.HostBytes/gpu1.HostBytes-4) > 0.01 {
		t.Errorf("got HostBytes %v for four CPU ranks, %v for one GPU and %v for four; expected 0, x and 4x", cpu4.HostBytes, gpu1.HostBytes, gpu4.HostBytes)
	}
}

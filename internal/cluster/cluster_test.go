package cluster

import (
	"os"
	"strings"
	"testing"
)

// setLauncherVariables sets the NAME=value pairs in variables, and clears those of the test's own launcher.
func setLauncherVariables(t *testing.T, variables string) {
	for _, name := range append(sizeVariables, StandaloneVariable) {
		t.Setenv(name, "")
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestWorldSizeReadsLauncherVariables(t *testing.T) {
	for variables, expected := range map[string]int{
		"": 1, "OMPI_COMM_WORLD_SIZE=3": 3, "PMI_SIZE=2": 2, "SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8": 8,
		"SLURM_NTASKS=8": 1, // a batch script
		"SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=16": 16,
		"SLURM_STEP_NUM_TASKS=4 SKETCHLAB_ALONE=1":       1,
	} {
		t.Run(variables, func(t *testing.T) {
			setLauncherVariables(t, variables)
			if WorldSize() != expected {
				t.Errorf("got %d ranks, expected %d", WorldSize(), expected)
			}
		})
	}
}

func TestOneTaskNeedsNoMPI(t *testing.T) {
	setLauncherVariables(t, "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=0 SLURM_JOB_ID=7")
	g, leave, err := Join()
	if g != nil || err != nil {
		t.Fatalf("got the group %v and the error %v", g, err)
	}
	leave()
	if inherited := os.Getenv("SLURM_PROCID") + os.Getenv("PMIX_RANK") + os.Getenv("SLURM_JOB_ID"); inherited != "7" {
		t.Errorf("got the inherited values %q, expected only the job ID", inherited)
	}
}

func TestJoinFailsWithoutMPIBuildTag(t *testing.T) {
	if HasMPI {
		t.Skip("this build has MPI")
	}
	setLauncherVariables(t, "OMPI_COMM_WORLD_SIZE=3")
	if _, _, err := Join(); err == nil || !strings.Contains(err.Error(), "-tags mpi") {
		t.Errorf("got %v, expected an error that names the build tag", err)
	}
}

func TestRanksWithEqualAffinityDivideCores(t *testing.T) {
	unbound, bound, remote := cpuAffinity{"a", "0-15"}, cpuAffinity{"a", "16-19"}, cpuAffinity{"b", "0-15"}
	all := []cpuAffinity{unbound, unbound, unbound, bound, remote}
	got := [4]int{unbound.computeThreadCount(16, all), unbound.computeThreadCount(2, all), bound.computeThreadCount(4, all), remote.computeThreadCount(16, all)}
	if expected := [4]int{5, 1, 4, 16}; got != expected {
		t.Errorf("got %v threads, expected %v", got, expected)
	}
}

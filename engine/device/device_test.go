package device

import (
	"strings"
	"testing"

	"sketchlab/engine/cpu"
)

func TestSelectRejectsUnknownNames(t *testing.T) {
	for _, name := range []string{"", "gpu", "CUDA", "cuda:1"} {
		if _, err := Select(name); err == nil || !strings.Contains(err.Error(), "must be auto, cpu or cuda") {
			t.Errorf("%q: got error %v, expected the name to be rejected", name, err)
		}
	}
}

func TestLocalRankPrefersMPIOverSlurm(t *testing.T) {
	for _, c := range []struct {
		openMPI, slurm string
		expected       int
	}{{"", "", 0}, {"", "3", 3}, {"2", "0", 2}, {"-1", "x", 0}} {
		t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", c.openMPI)
		t.Setenv("SLURM_LOCALID", c.slurm)
		if got := getLocalRank(); got != c.expected {
			t.Errorf("%+v: got %d, expected %d", c, got, c.expected)
		}
	}
}

func TestOfHostParsesDeviceVariable(t *testing.T) {
	onCPU := []string{"", "cpu"}
	if !HasCUDA {
		onCPU = append(onCPU, "cuda:1")
	}
	for _, name := range onCPU {
		t.Setenv(Variable, name)
		backend, err := OfHost()
		if _, ok := backend.(*cpu.Backend); !ok {
			t.Fatalf("%q: got %T and error %v, expected the CPU backend", name, backend, err)
		}
		backend.Close()
	}
	for _, name := range []string{"tpu", "cuda:", "1"} {
		t.Setenv(Variable, name)
		if _, err := OfHost(); err == nil || !strings.Contains(err.Error(), Variable) {
			t.Errorf("%q: got error %v, expected the name to be rejected", name, err)
		}
	}
}

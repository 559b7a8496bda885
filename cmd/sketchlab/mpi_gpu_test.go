//go:build mpi && gpu

package main

import (
	"testing"

	"sketchlab/engine/cuda/cudatest"
)

// Each of two ranks takes one of the shim's GPUs, and they meet through its NCCL.
func TestMPIOnGPUs(t *testing.T) {
	l := newMPIRun(t, "sparse.toml")
	l.requireNoError(cudatest.Install())
	for _, set := range []string{"device=cuda", "train.steps=4", "train.save_every=2", "train.learning_rate=1e-4", "eval.limit=3", "eval.max_tokens=4"} {
		l.args = append(l.args, "--set", set)
	}
	l.withOutputDir("two").assertSameResult(l.withOutputDir("two").runWithRanks(2), l.withOutputDir("one").runWithRanks(1))
}

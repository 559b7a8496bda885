package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/testscript"

	"sketchlab/engine/cpu"
	"sketchlab/engine/weights"
	"sketchlab/experiments/rundir"
)

// evaluateCondition implements the script condition [avx2].
func evaluateCondition(condition string) (bool, error) {
	if condition != "avx2" {
		return false, fmt.Errorf("unknown condition %q", condition)
	}
	return slices.Contains(cpu.KernelSets(), "avx2"), nil
}

// printDigests implements the script command "digests RUN_DIR". For each run it prints a
// digest of the trained tensors, and one of the responses and their latents.
func printDigests(ts *testscript.TestScript, _ bool, args []string) {
	dir, err := rundir.Open(ts.MkAbs(args[0]))
	ts.Check(err)
	for _, run := range dir.Manifest.Runs {
		tensors, responses := sha256.New(), sha256.New()
		for _, stage := range run.Stages {
			writeTensors(ts, tensors, filepath.Join(dir.Dir, "train", stage.Training, "trained.safetensors"))
		}
		for _, eval := range run.Evals {
			for _, name := range []string{"predictions.jsonl", "latents.f32"} {
				data, err := os.ReadFile(filepath.Join(dir.Dir, "decode", eval.Decoding, name))
				ts.Check(err)
				responses.Write(data)
			}
		}
		fmt.Fprintf(ts.Stdout(), "%x %x %s\n", tensors.Sum(nil)[:8], responses.Sum(nil)[:8], run.Name)
	}
}

// writeTensors writes the name, shape and bytes of each tensor in a safetensors file.
func writeTensors(ts *testscript.TestScript, w io.Writer, path string) {
	file, err := weights.OpenFile(path)
	ts.Check(err)
	defer file.Close()
	for _, name := range file.Names() {
		tensor, err := file.Tensor(name)
		ts.Check(err)
		fmt.Fprint(w, name, tensor.Shape, string(tensor.Data))
	}
}

package main

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/weights"
	"sketchlab/experiments/rundir"
)

// The example runs with a few steps a stage. Each stage adds what it trains, and
// leaves the rest as it was, bit for bit.
func TestSketchpadExample(t *testing.T) {
	dir := t.TempDir()
	args := []string{"run", "../../examples/sketchpad.toml", "--out", dir}
	for _, set := range []string{"train.steps=2", "train.batch_size=2", "train.warmup=0", "eval.limit=2", "eval.max_tokens=4", "stage.head.decoder.redraws=2"} {
		args = append(args, "--set", set)
	}
	if output, err := exec.CommandContext(t.Context(), "sketchlab", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	runDir, err := rundir.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	textOnly, drawing := runDir.Manifest.Runs[0], runDir.Manifest.Runs[1]
	if !slices.Equal(textOnly.Stages, drawing.Stages) || textOnly.Evals[0].Decoding == drawing.Evals[0].Decoding {
		t.Error("the rows must share their training, and not their responses")
	}

	before := map[string][]byte{}
	for i, trains := range [][]string{{"vae"}, {"sketch_decoder"}, {"connector", "lm_head", "model"}, {"head", "lm_head", "model"}, {"head"}} {
		file, err := weights.OpenFile(filepath.Join(runDir.TrainingDir(drawing.Stages[i].Training), "trained.safetensors"))
		if err != nil {
			t.Fatal(err)
		}
		var changed []string
		for _, name := range file.Names() {
			tensor, _ := file.Tensor(name)
			if module, _, _ := strings.Cut(name, "."); !bytes.Equal(before[name], tensor.Data) {
				changed, before[name] = append(changed, module), bytes.Clone(tensor.Data)
			}
		}
		slices.Sort(changed)
		if !slices.Equal(slices.Compact(changed), trains) || len(file.Names()) != len(before) {
			t.Errorf("stage %d changed %q and kept %d of %d tensors, but trains %q", i, slices.Compact(changed), len(file.Names()), len(before), trains)
		}
		file.Close()
	}
}

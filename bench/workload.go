package main

import (
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"time"

	"sketchlab/engine"
	"sketchlab/engine/device"
)

// A workload is the content of workload.json, which every candidate reads, and the implementations to compare.
type workload struct {
	Name, Device string
	Work         computation
	// The first implementation is sketchlab; the others are baselines.
	implementations []implementation
	// utilization is sketchlab's target fraction of the hardware limit, if any.
	utilization float64
}

// An implementation is a program that runs a workload. Its fastest setting counts.
type implementation struct {
	name string
	// The first setting has sketchlab's numerics. Those in extraSettings need -peers.
	settings, extraSettings []string
	// The targets, if any: the minimum of its time over sketchlab's, and the maximum
	// of sketchlab's peak memory over its own.
	minSpeedup, maxMemoryRatio float64
}

// A computation is one kind of benchmark, at one size. It is also an [inProcessComputation] or a [commandComputation].
type computation interface {
	// prepareInputs writes the weights and inputs that all candidates start from.
	prepareInputs(dir string) error
	// scriptName names the PyTorch baseline's script.
	scriptName() string
}

// An inProcessComputation calls sketchlab's packages, in a subprocess of the harness.
type inProcessComputation interface {
	timeInProcess(b engine.Backend, dir string) (result, error)
}

// A commandComputation runs through sketchlab's command line.
type commandComputation interface {
	run(ctx context.Context, t *trial) (result, error)
}

// A result is the outcome of one trial.
type result struct {
	// Seconds has a time for each repeat, of which the minimum counts.
	Seconds []float64 `json:"seconds"`
	// Outputs are losses or checksums. Responses are tokens or text.
	Outputs   []float64 `json:"outputs"`
	Responses []string  `json:"responses"`
}

const workloadName = "workload.json"

func (w workload) writeInputFiles(dir string) error {
	if err := w.Work.prepareInputs(dir); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, workloadName), w)
}

func writeJSON(path string, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// The checkpoints in a workload's directory.
const modelName, encoderName = "model", "encoder"

// linkCheckpoint links a checkpoint into dir. It is written once for all sibling directories.
func linkCheckpoint(dir, name string, checkpoint interface{ Write(dir string) error }) error {
	sharedDir := filepath.Join(filepath.Dir(dir), fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, checkpoint))))
	if err := checkpoint.Write(sharedDir); err != nil && !errors.Is(err, fs.ErrExist) {
		return errors.Join(err, os.RemoveAll(sharedDir))
	}
	return os.Symlink(sharedDir, filepath.Join(dir, name))
}

// timeSketchlab times the workload in dir, and prints its result.
func timeSketchlab(dir, profile string, out io.Writer) error {
	data, err := os.ReadFile(filepath.Join(dir, workloadName))
	if err != nil {
		return err
	}
	var named struct{ Name string }
	if err := json.Unmarshal(data, &named); err != nil {
		return err
	}
	all := listWorkloads()
	i := slices.IndexFunc(all, func(w workload) bool { return w.Name == named.Name })
	if i < 0 {
		return fmt.Errorf("no workload is named %q", named.Name)
	}
	if err := json.Unmarshal(data, &all[i]); err != nil {
		return err
	}
	b, err := device.Open(all[i].Device)
	if err != nil {
		return err
	}
	defer b.Close()
	if profile != "" {
		file, err := os.Create(profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer file.Close()
		defer pprof.StopCPUProfile()
	}
	r, err := all[i].Work.(inProcessComputation).timeInProcess(b, dir)
	if err != nil {
		return err
	}
	return json.MarshalWrite(out, r)
}

// timeRepeats times repeats calls of step. The first is also the warm-up.
func timeRepeats(repeats int, step func() ([]float64, error)) (r result, err error) {
	for range repeats {
		start := time.Now()
		outputs, err := step()
		if err != nil {
			return r, err
		}
		r.Seconds = append(r.Seconds, time.Since(start).Seconds())
		r.Outputs = append(r.Outputs, outputs...)
	}
	return r, nil
}

// synchronizeBackend waits for all of b's enqueued work, by reading an element of t.
func synchronizeBackend(b engine.Backend, t engine.Tensor) {
	b.Read(make([]float32, 1), t.View(0, 1, 1))
}

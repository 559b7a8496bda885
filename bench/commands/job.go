package main

import (
	"bytes"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

//go:embed baseline.py
var baselineScript string

// A job is one row of the table.
type job struct {
	name string
	// prepare, if set, runs before each round and is not timed.
	prepare func() error
	// run is a sketchlab command or, for an operation that has no command, a function call.
	run         func() error
	singleRound bool          // one round is enough
	note        func() string // follows the name, if set

	// baseline is the arguments of baseline.py, if it implements the job. result then returns
	// the bytes that the baseline's must equal, each to within tolerance.
	baseline  []string
	result    func() ([]byte, error)
	tolerance uint8
}

func (b harness) measureJob(j job) (row []string, err error) {
	var wall, cpu time.Duration
	for round := range max(b.rounds, 1) {
		if j.prepare != nil {
			if err := j.prepare(); err != nil {
				return nil, err
			}
		}
		runtime.GC()
		start, startCPU := time.Now(), readCPUTime()
		if err := j.run(); err != nil {
			return nil, err
		}
		if elapsed := time.Since(start); round == 0 || elapsed < wall {
			wall, cpu = elapsed, readCPUTime()-startCPU
		}
		if j.singleRound {
			break
		}
	}
	if j.note != nil {
		j.name += j.note()
	}
	row = []string{j.name, formatMilliseconds(wall), formatMilliseconds(cpu)}
	if j.baseline == nil || b.python == "" {
		return append(row, "", "", ""), nil
	}
	library, baselineTime, err := b.measureBaseline(j)
	return append(row, library, formatMilliseconds(baselineTime), fmt.Sprintf("%.2f", baselineTime.Seconds()/wall.Seconds())), err
}

func (b harness) measureBaseline(j job) (library string, best time.Duration, err error) {
	out, err := runCommand(exec.Command(b.python, append([]string{"-c", baselineScript, fmt.Sprint(b.rounds)}, j.baseline...)...))
	if err != nil {
		return "", 0, err
	}
	line, baselineResult, _ := bytes.Cut(out, []byte("\n"))
	var timing struct {
		Library     string `json:"library"`
		Nanoseconds int64  `json:"nanoseconds"`
	}
	sketchlabResult, err := j.result()
	if err := errors.Join(err, json.Unmarshal(line, &timing)); err != nil {
		return "", 0, err
	}
	if len(sketchlabResult) == 0 || len(sketchlabResult) != len(baselineResult) {
		return "", 0, fmt.Errorf("sketchlab gave %d bytes, and %s %d", len(sketchlabResult), timing.Library, len(baselineResult))
	}
	for i, v := range sketchlabResult {
		if max(v, baselineResult[i])-min(v, baselineResult[i]) > j.tolerance {
			return "", 0, fmt.Errorf("byte %d is %d from sketchlab, and %d from %s", i, v, baselineResult[i], timing.Library)
		}
	}
	return timing.Library, time.Duration(timing.Nanoseconds), nil
}

// readCPUTime returns the CPU time of this process and its terminated children.
func readCPUTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only for another who
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func formatMilliseconds(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.2g", 1e3*d.Seconds())
	}
	return fmt.Sprintf("%.0f", 1e3*d.Seconds())
}

func runCommand(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", cmd.Path, err, exitErr.Stderr)
	}
	return out, err
}

// newSketchlabCommand returns a command that runs in the input directory, with its caches in "cache".
func (b harness) newSketchlabCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(b.binary, args...)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), "HOME="+b.path("cache"), "XDG_CACHE_HOME="+b.path("cache"))
	return cmd
}

func (b harness) newCommandStep(args ...string) func() error {
	return func() error {
		_, err := runCommand(b.newSketchlabCommand(args...))
		return err
	}
}

func (b harness) path(name string) string { return filepath.Join(b.dir, name) }

// createOnce returns a step that creates an input, unless it exists.
func (b harness) createOnce(name string, create func(path string) error) func() error {
	return func() error {
		path := b.path(name)
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		if err := create(path); err != nil {
			return errors.Join(err, os.RemoveAll(path))
		}
		return nil
	}
}

// writeFileOnce is createOnce for a single file.
func (b harness) writeFileOnce(name string, write func(io.Writer) error) func() error {
	return b.createOnce(name, func(path string) error {
		var data bytes.Buffer
		if err := write(&data); err != nil {
			return err
		}
		return os.WriteFile(path, data.Bytes(), 0o666)
	})
}

func (b harness) writeTextOnce(name, text string) func() error {
	return b.createOnce(name, func(path string) error { return os.WriteFile(path, []byte(text), 0o666) })
}

func (b harness) newRemoveStep(name string) func() error {
	return func() error { return os.RemoveAll(b.path(name)) }
}

// chainSteps joins steps into one, which stops at the first error.
func chainSteps(steps ...func() error) func() error {
	return func() error {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
}

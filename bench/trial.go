package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"
)

// A trial is one run of a candidate on a workload.
type trial struct {
	harness     *harness
	computation computation
	candidate   *candidate
	dir         string
}

func (t *trial) path(name string) string { return filepath.Join(t.dir, name) }

func (t *trial) run(ctx context.Context) (r result, err error) {
	if t.candidate.implementation == llamaCPP {
		return t.runLlama(ctx)
	}
	if !t.candidate.isSketchlab() {
		cmd := exec.CommandContext(ctx, t.harness.options.python, append([]string{t.harness.scriptPath(t.computation.scriptName()), t.dir}, strings.Fields(t.candidate.String())...)...)
		// A pool of compiler workers would still be starting during the timings. Huge pages avoid page faults.
		cmd.Env = append([]string{"TORCHINDUCTOR_COMPILE_THREADS=1", "THP_MEM_ALLOC_ENABLE=1"}, os.Environ()...)
		return t.runForResult(ctx, cmd)
	}
	if c, ok := t.computation.(commandComputation); ok {
		return c.run(ctx, t)
	}
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	return t.runForResult(ctx, exec.CommandContext(ctx, self, "-folder", t.dir, "-profile", t.harness.options.profile))
}

// newSketchlabCommand returns a sketchlab command that keeps its caches in the
// workload's directory. It builds the program on first use.
func (t *trial) newSketchlabCommand(ctx context.Context, args ...string) (*exec.Cmd, error) {
	if t.harness.options.sketchlab == "" {
		program := filepath.Join(t.harness.dir, "sketchlab")
		if _, err := runCommand(ctx, exec.CommandContext(ctx, "go", "build", "-tags", readBuildTags(), "-o", program, "sketchlab/cmd/sketchlab"), nil); err != nil {
			return nil, fmt.Errorf("building sketchlab, since -sketchlab is not set: %w", err)
		}
		t.harness.options.sketchlab = program
	}
	cmd := exec.CommandContext(ctx, t.harness.options.sketchlab, args...)
	// The user's cache directory is below HOME on macOS.
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+t.path(cacheName), "HOME="+t.path(cacheName), "SKETCHLAB_CPU_PROFILE="+t.harness.options.profile)
	return cmd, nil
}

const cacheName = "cache"

func readBuildTags() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "-tags" {
				return setting.Value
			}
		}
	}
	return ""
}

// timeCommand times a sketchlab command, from its start to its exit.
func (t *trial) timeCommand(ctx context.Context, args ...string) (out []byte, seconds float64, err error) {
	cmd, err := t.newSketchlabCommand(ctx, args...)
	if err != nil {
		return nil, 0, err
	}
	start := time.Now()
	out, err = runCommand(ctx, cmd, t.candidate)
	return out, time.Since(start).Seconds(), err
}

// runForResult runs a program that prints its result as JSON.
func (t *trial) runForResult(ctx context.Context, cmd *exec.Cmd) (r result, err error) {
	out, err := runCommand(ctx, cmd, t.candidate)
	if err == nil {
		err = json.Unmarshal(out, &r)
	}
	return r, err
}

// runCommand returns a program's output, and records its peak memory in s unless that is nil.
// sketchlab's plugin processes count, but not PyTorch's compiler workers.
func runCommand(ctx context.Context, cmd *exec.Cmd, s *candidate) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if s != nil {
		peak := watchMemory(cmd.Process.Pid, s.isSketchlab())
		defer func() { s.memory = max(s.memory, peak()) }()
	}
	if err := cmd.Wait(); err != nil {
		const tailBytes = 2000
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("%w\n%s", err, stderr.Bytes()[max(0, stderr.Len()-tailBytes):]))
	}
	return stdout.Bytes(), nil
}

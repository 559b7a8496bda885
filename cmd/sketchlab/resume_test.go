package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// resumableExperiment has epochs of 20 steps, and decodes one item at a time.
const resumableExperiment = `
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data = { source = "builtin:maze", limit = 40 }
decoder = { plugin = "skila-v", tokens = 2 }
train = { steps = 40, batch_size = 2, save_every = 7, learning_rate = 0.02 }
eval = [{ name = "maze", source = "builtin:maze", limit = 30, max_tokens = 10, batch_size = 1 }]
`

// A testRun runs an experiment in dir, with the run directory outputDir.
type testRun struct {
	*testing.T
	dir, outputDir string
}

// newCommand runs the experiment from a shell, after a prelude.
func (r testRun) newCommand(prelude string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), "sh", "-c", prelude+"exec sketchlab run resumable.toml --out "+r.outputDir)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, new(bytes.Buffer), new(bytes.Buffer)
	return cmd
}

func (r testRun) requireNoError(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// readFiles returns the contents of the run directory's files that match pattern, by name.
func (r testRun) readFiles(pattern string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(r.dir, r.outputDir, pattern))
	r.requireNoError(err)
	files := map[string]string{}
	for _, path := range paths {
		data, _ := os.ReadFile(path) // it may just have been renamed
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func (r testRun) countLines(pattern string) int {
	return strings.Count(r.readFiles(pattern)[filepath.Base(pattern)], "\n")
}

// runToCompletion completes the run, and returns all that must not depend on its history.
func (r testRun) runToCompletion() map[string]string {
	cmd := r.newCommand("")
	if err := cmd.Run(); err != nil {
		r.Fatalf("%v: %s", err, cmd.Stderr)
	}
	return r.collectResults(cmd)
}

func (r testRun) collectResults(cmd *exec.Cmd) map[string]string {
	results := r.readFiles("train/*/*safetensors*") // leftovers included
	results["table"] = cmd.Stdout.(*bytes.Buffer).String()
	results["steps"] = strconv.Itoa(r.countLines("train/*/metrics.jsonl"))
	results["predictions"] = r.readFiles("decode/*/predictions.jsonl")["predictions.jsonl"]
	results["latents"] = r.readFiles("decode/*/latents.f32")["latents.f32"]
	return results
}

// startAndSuspend starts a run and sends it SIGSTOP while condition holds. It retries if the
// run finishes first.
func (r testRun) startAndSuspend(condition func(testRun) bool) *exec.Cmd {
	for range 10 {
		r.requireNoError(os.RemoveAll(filepath.Join(r.dir, r.outputDir)))
		cmd := r.newCommand("")
		r.requireNoError(cmd.Start())
		for deadline := time.Now().Add(2 * time.Minute); len(r.readFiles("decode/*/done.json")) == 0; time.Sleep(200 * time.Microsecond) {
			if time.Now().After(deadline) {
				r.Fatal("timed out waiting for the run to end")
			}
			if condition(r) {
				r.requireNoError(cmd.Process.Signal(syscall.SIGSTOP))
				if condition(r) {
					return cmd
				}
				r.requireNoError(cmd.Process.Signal(syscall.SIGCONT))
			}
		}
		r.requireNoError(cmd.Wait())
	}
	r.Fatal("the condition did not hold in 10 attempts")
	return nil
}

func isInSecondEpoch(r testRun) bool {
	n := r.countLines("train/*/metrics.jsonl")
	return 22 < n && n < 35
}
func isInEvaluation(r testRun) bool {
	n := r.countLines("decode/*/predictions.jsonl")
	return 1 < n && n < 20
}
func isWritingSnapshot(r testRun) bool { return len(r.readFiles("train/*/.snapshot-[1-3]?.*")) > 0 }

func TestInterruptedRunMatchesUninterruptedRun(t *testing.T) {
	dir := t.TempDir()
	uninterrupted := testRun{t, dir, "whole"}
	uninterrupted.requireNoError(os.WriteFile(filepath.Join(dir, "resumable.toml"), []byte(resumableExperiment), 0o666))
	expected := uninterrupted.runToCompletion()
	if expected["trained.safetensors"] == "" || expected["latents"] == "" {
		t.Fatal("the uninterrupted run has no weights or no latents")
	}
	signal := func(s syscall.Signal, condition func(testRun) bool) func(testRun) map[string]string {
		return func(r testRun) map[string]string {
			cmd := r.startAndSuspend(condition)
			r.requireNoError(cmd.Process.Signal(s))
			_ = cmd.Process.Signal(syscall.SIGCONT) // it may be dead already
			if cmd.Wait() == nil {
				r.Error("the run ignored the signal")
			}
			return r.runToCompletion()
		}
	}
	for name, interruptRun := range map[string]func(testRun) map[string]string{
		"kill-in-epoch-2":      signal(syscall.SIGKILL, isInSecondEpoch),
		"kill-in-evaluation":   signal(syscall.SIGKILL, isInEvaluation),
		"kill-in-snapshot":     signal(syscall.SIGKILL, isWritingSnapshot),
		"ctrl-c-in-epoch-2":    signal(syscall.SIGINT, isInSecondEpoch),
		"sigterm-in-epoch-2":   signal(syscall.SIGTERM, isInSecondEpoch),
		"ctrl-c-in-evaluation": signal(syscall.SIGINT, isInEvaluation),
		"full-disk": func(r testRun) map[string]string {
			cmd := r.newCommand("ulimit -f 100; ") // blocks: enough for all but a snapshot
			if cmd.Run() == nil || !strings.Contains(cmd.Stderr.(*bytes.Buffer).String(), "snapshot-7.safetensors") {
				r.Errorf("got %s, expected a failure to write the snapshot", cmd.Stderr)
			}
			return r.runToCompletion()
		},
		"killed-plugins": func(r testRun) map[string]string {
			cmd := r.startAndSuspend(isInSecondEpoch)
			children, err := exec.CommandContext(r.Context(), "pgrep", "-P", strconv.Itoa(cmd.Process.Pid)).Output()
			r.requireNoError(err)
			for child := range strings.FieldsSeq(string(children)) {
				pid, err := strconv.Atoi(child)
				r.requireNoError(err)
				r.requireNoError(syscall.Kill(pid, syscall.SIGKILL))
			}
			r.requireNoError(cmd.Process.Signal(syscall.SIGCONT))
			r.requireNoError(cmd.Wait())
			return r.collectResults(cmd)
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := interruptRun(testRun{t, dir, name})
			if len(got) != len(expected) {
				t.Errorf("got %d results, expected %d", len(got), len(expected))
			}
			for key := range got {
				if got[key] != expected[key] {
					t.Errorf("%s differs from the uninterrupted run's:\n%.1000s", key, cmp.Diff(expected[key], got[key]))
				}
			}
		})
	}
}

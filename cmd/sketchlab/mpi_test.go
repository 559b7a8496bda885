//go:build mpi

package main

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/internal/synthetic/maze"
)

// sparseSketchExperiment has a step of three rows, and every other row has no sketch. So in most
// steps some rank has none, and in some steps no rank has any.
const sparseSketchExperiment = `
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data.source = "rows.jsonl"
decoder = { plugin = "skila", tokens = 2 }
train = { steps = 150, batch_size = 3, save_every = 10, learning_rate = 3e-3 }
validation = { fraction = 0.2, every = 50 }
eval = [{ name = "maze", source = "builtin:maze", limit = 20, max_tokens = 12, interventions = ["swap", "mean"] }]
`

// localMPIEnvironment keeps Open MPI to shared memory and the loopback, and lets it run in a container.
var localMPIEnvironment = []string{
	"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_oob_tcp_if_include=lo",
	"OMPI_MCA_plm=isolated", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
}

// An mpiRun is a testRun under mpirun, with more arguments for sketchlab run.
type mpiRun struct {
	testRun
	args []string
}

func newMPIRun(t *testing.T, args ...string) mpiRun {
	l := mpiRun{testRun{T: t, dir: t.TempDir()}, args}
	mazes, err := maze.Task{}.GenerateSamples(nil, 30, false)
	l.requireNoError(err)
	var rows bytes.Buffer
	for i := range mazes.Len() {
		sample, err := mazes.At(i)
		l.requireNoError(err)
		store := func(kind string, source picture.Source) []string {
			rgb, err := source.Decode()
			l.requireNoError(err)
			name := fmt.Sprint(kind, i, ".png")
			l.requireNoError(os.WriteFile(filepath.Join(l.dir, name), rgb.PNG(), 0o666))
			return []string{name}
		}
		row := map[string]any{"question": sample.Question, "answer": sample.Answer, "images": store("maze", sample.Images[0])}
		if i%2 == 0 {
			row["sketches"] = store("sketch", sample.Sketches[0])
		}
		l.requireNoError(json.MarshalWrite(&rows, row))
		rows.WriteByte('\n')
	}
	l.requireNoError(os.WriteFile(filepath.Join(l.dir, "rows.jsonl"), rows.Bytes(), 0o666))
	l.requireNoError(os.WriteFile(filepath.Join(l.dir, "sparse.toml"), []byte(sparseSketchExperiment), 0o666))
	return l
}

func (l mpiRun) withOutputDir(out string) mpiRun {
	l.outputDir = out
	return l
}

// start begins a run on the given number of ranks. One rank is a plain command.
func (l mpiRun) start(ranks int) *exec.Cmd {
	args := slices.Concat([]string{"sketchlab", "run", "--out", l.outputDir}, l.args)
	if ranks > 1 {
		args = slices.Concat([]string{"mpirun", "--oversubscribe", "--bind-to", "none", "-n", strconv.Itoa(ranks)}, args)
	}
	cmd := exec.CommandContext(l.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = l.dir, append(os.Environ(), localMPIEnvironment...), new(bytes.Buffer), new(bytes.Buffer)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that mpirun takes its ranks with it
	l.requireNoError(cmd.Start())
	return cmd
}

// A runResult is what a finished run has printed and stored.
type runResult struct {
	table, log string
	weights    map[string][]float32
}

func (l mpiRun) runWithRanks(ranks int) runResult {
	cmd := l.start(ranks)
	if err := cmd.Wait(); err != nil {
		l.Fatalf("%d ranks: %v: %s", ranks, err, cmd.Stderr)
	}
	o := runResult{fmt.Sprint(cmd.Stdout), fmt.Sprint(cmd.Stderr), map[string][]float32{}}
	paths, err := filepath.Glob(filepath.Join(l.dir, l.outputDir, "train/*/trained.safetensors"))
	l.requireNoError(err)
	for _, path := range paths {
		file, err := weights.OpenFile(path)
		l.requireNoError(err)
		for _, name := range file.Names() {
			tensor, err := file.Tensor(name)
			l.requireNoError(err)
			o.weights[filepath.Base(filepath.Dir(path))+name] = slices.Clone(tensor.Float32s())
		}
		file.Close()
	}
	return o
}

// computeWeightDistance returns the norm of the difference between two runs' weights, relative to expected's.
func computeWeightDistance(got, expected runResult) float64 {
	var difference, size float64
	for name, values := range expected.weights {
		for i, v := range values {
			d := float64(got.weights[name][i] - v)
			difference, size = difference+d*d, size+float64(v)*float64(v)
		}
	}
	return math.Sqrt(difference / size)
}

func (l mpiRun) assertSameResult(got, expected runResult) {
	l.Helper()
	d := computeWeightDistance(got, expected)
	l.Logf("%s: the weights are %.2g from those of one rank", l.outputDir, d)
	if !(d < 1e-4) {
		l.Error("the distance exceeds 1e-4")
	}
	if got.table != expected.table || strings.Count(got.log, "results are in") != 1 {
		l.Errorf("%s: the job printed\n%s%s\nand one rank\n%s", l.outputDir, got.log, got.table, expected.table)
	}
}

func listChildProcesses(l mpiRun, pid int) (pids []int) {
	output, err := exec.CommandContext(l.Context(), "pgrep", "-P", strconv.Itoa(pid)).Output()
	l.requireNoError(err)
	for word := range strings.FieldsSeq(string(output)) {
		child, err := strconv.Atoi(word)
		l.requireNoError(err)
		pids = append(pids, child)
	}
	return pids
}

// startAndSuspendRank starts a job, and stops its last rank once the given number of steps is logged. The
// others then wait for that one.
func (l mpiRun) startAndSuspendRank(ranks, steps int) (cmd *exec.Cmd, suspendedPID int) {
	cmd = l.start(ranks)
	waitUntil := func(ready func() bool) {
		for deadline := time.Now().Add(2 * time.Minute); !ready(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				l.Fatal("timed out waiting for the job")
			}
		}
	}
	waitUntil(func() bool { return len(l.readFiles("experiment.toml")) > 0 })
	suspendedPID = slices.Max(listChildProcesses(l, cmd.Process.Pid))
	waitUntil(func() bool { return l.countLines("train/*/metrics.jsonl") >= steps })
	l.requireNoError(syscall.Kill(suspendedPID, syscall.SIGSTOP))
	return cmd, suspendedPID
}

func TestMPI(t *testing.T) {
	base := newMPIRun(t, "sparse.toml")
	one := base.withOutputDir("one").runWithRanks(1)
	if !strings.Contains(one.table, "swap") {
		t.Fatalf("the model generates no latents to intervene on:\n%s", one.table)
	}
	three := base.withOutputDir("three").runWithRanks(3)
	base.withOutputDir("two").assertSameResult(base.withOutputDir("two").runWithRanks(2), one)
	base.withOutputDir("three").assertSameResult(three, one)

	for out, ranks := range map[string]int{"killed, then 3": 3, "killed, then 2": 2} {
		l := base.withOutputDir(out)
		cmd, suspendedPID := l.startAndSuspendRank(3, 25)
		for _, plugin := range listChildProcesses(l, suspendedPID) {
			environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", plugin))
			l.requireNoError(err)
			if regexp.MustCompile(`OMPI_|PMIX_`).Match(environment) || !bytes.Contains(environment, []byte("GOMAXPROCS=")) {
				t.Error("a plugin has MPI's variables, or no limit on its threads")
			}
		}
		l.requireNoError(syscall.Kill(suspendedPID, syscall.SIGKILL))
		if cmd.Wait() == nil {
			t.Fatal("the job outlived a rank")
		}
		resumed := l.runWithRanks(ranks)
		l.assertSameResult(resumed, one)
		if !strings.Contains(resumed.log, "resuming after step") {
			t.Errorf("%s: the job restarted from step 0:\n%s", out, resumed.log)
		}
		if ranks == 3 && computeWeightDistance(resumed, three) != 0 {
			t.Error("resumed on as many ranks, the weights are not those of the uninterrupted job")
		}
	}

	// One rank is told to stop, and all save the step that they have reached.
	l := base.withOutputDir("interrupted, then 1")
	l.args = append(l.args, "--set", "train.save_every=1000")
	cmd, suspendedPID := l.startAndSuspendRank(2, 5)
	l.requireNoError(syscall.Kill(suspendedPID, syscall.SIGTERM))
	l.requireNoError(syscall.Kill(suspendedPID, syscall.SIGCONT))
	if cmd.Wait() == nil || len(l.readFiles("train/*/snapshot-*")) != 1 {
		t.Fatalf("the job left no snapshot, or did not fail: %s", cmd.Stderr)
	}
	l.assertSameResult(l.runWithRanks(1), one)
}

// Its matrices are larger than one call to MPI takes.
func TestMPIWithLargeHiddenSize(t *testing.T) {
	l := newMPIRun(t, "sparse.toml", "--set", "model.width=768", "--set", "train.steps=3", "--set", "train.learning_rate=1e-4", "--set", "eval=[]")
	l.withOutputDir("two").assertSameResult(l.withOutputDir("two").runWithRanks(2), l.withOutputDir("one").runWithRanks(1))
}

// Its stages train the plugin's tasks and its head.
func TestMPIWithSketchpad(t *testing.T) {
	example, err := filepath.Abs("../../examples/sketchpad.toml")
	l := newMPIRun(t, example)
	l.requireNoError(err)
	for _, set := range []string{"cache.dir=cache", "train.steps=2", "train.batch_size=3", "train.warmup=0", "eval.limit=2", "eval.max_tokens=4"} {
		l.args = append(l.args, "--set", set)
	}
	l.withOutputDir("two").assertSameResult(l.withOutputDir("two").runWithRanks(2), l.withOutputDir("one").runWithRanks(1))
}

package experiments

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sketchlab/engine/ranks"
	"sketchlab/engine/ranks/rankstest"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/rundir"
	"sketchlab/tables"
)

// A world runs smallExperiment on ranks that are goroutines.
type world struct {
	dir   string
	ranks []rankInputs
	// Of rank 0.
	messages messageRecorder
	table    bytes.Buffer
}

type rankInputs struct {
	ctx       context.Context
	env       Environment
	selection Selection
}

func newWorld(t *testing.T, dir string, rankCount int, overrides ...string) *world {
	w := &world{dir: dir}
	for range rankCount {
		w.ranks = append(w.ranks, rankInputs{t.Context(), Environment{Plugins: newRegistry(t)}, writeExperiment(t, dir, overrides...)})
	}
	w.ranks[0].env.Events = &w.messages
	return w
}

// runRanks returns rank 0's error.
func (w *world) runRanks() error {
	return rankstest.Run(len(w.ranks), func(group *ranks.Group) error {
		in := w.ranks[group.Rank()]
		in.env.Ranks = group
		result, err := Run(in.ctx, in.env, in.selection, RunOptions{})
		if result.Comparison != nil {
			err = errors.Join(err, result.Comparison.Write(&w.table, tables.Text))
		}
		return err
	})[0]
}

// assertSameResults checks that two worlds differ only by rounding.
func assertSameResults(t *testing.T, got, expected *world) {
	t.Helper()
	gotDir, expectedDir := openRunDir(t, got.dir), openRunDir(t, expected.dir)
	for _, run := range expectedDir.Manifest.Runs {
		for _, s := range run.Stages {
			if diff := cmp.Diff(readMetrics(t, expectedDir, s), readMetrics(t, gotDir, s), cmpopts.EquateApprox(1e-3, 1e-6)); diff != "" {
				t.Errorf("%s: metrics (-1 rank +%d):\n%s", run.Name, len(got.ranks), diff)
			}
			// Adam takes a full step on a gradient that is only rounding error, as a key's bias has.
			var distance, norm float64
			gotTensors := readTensors(t, gotDir, s)
			for name, values := range readTensors(t, expectedDir, s) {
				for i, v := range values {
					distance = math.Hypot(distance, float64(v-gotTensors[name][i]))
					norm = math.Hypot(norm, float64(v))
				}
			}
			if !(distance < 1e-4*norm) {
				t.Errorf("%s: the weights of %d ranks are %g from those of 1, whose norm is %g", run.Name, len(got.ranks), distance, norm)
			}
		}
		for _, e := range run.Evals {
			if diff := cmp.Diff(readPredictions(t, expectedDir, e), readPredictions(t, gotDir, e), cmpopts.IgnoreFields(rundir.Span{}, "Stored")); diff != "" {
				t.Errorf("%s: predictions (-1 rank +%d):\n%s", run.Name, len(got.ranks), diff)
			}
		}
	}
	if got.table.String() != expected.table.String() {
		t.Errorf("%d ranks: got the table\n%s\nexpected\n%s", len(got.ranks), &got.table, &expected.table)
	}
}

func TestSeveralRanksMatchOne(t *testing.T) {
	validated := []string{"validation.source=builtin:maze", "validation.limit=5", "validation.every=2", "validation.keep=best"}
	for name, overrides := range map[string][]string{
		"validated":       append(validated, "decoder.standardize=true", "train.batch_size=7", "train.micro_batch_size=2"),
		"empty shard":     {"train.batch_size=2", "eval.limit=2", "train.recompute=true"},
		"LoRA":            {"train.lora.rank=2"},
		"through latents": {"decoder.plugin=tower", "decoder.free=true"},
		"parts":           append(slices.Clip(imageStages), `eval.interventions=["mean", "swap"]`),
	} {
		t.Run(name, func(t *testing.T) {
			one, three := newWorld(t, t.TempDir(), 1, overrides...), newWorld(t, t.TempDir(), 3, overrides...)
			requireNoError(t, errors.Join(one.runRanks(), three.runRanks()))
			assertSameResults(t, three, one)
		})
	}
}

func TestRanksSkipSameRows(t *testing.T) {
	overrides := []string{"data.bad_rows=skip", "data.max_tokens=33", "train.steps=24", "train.batch_size=2", "eval=[]"}
	one, two := newWorld(t, t.TempDir(), 1, overrides...), newWorld(t, t.TempDir(), 2, overrides...)
	requireNoError(t, errors.Join(one.runRanks(), two.runRanks()))
	assertSameResults(t, two, one)
	listSkipped := func(w *world) []string {
		return slices.DeleteFunc(slices.Sorted(slices.Values(w.messages.lines)), func(line string) bool { return !strings.HasPrefix(line, "skipping") })
	}
	runDir := openRunDir(t, one.dir)
	if stepCount := len(readMetrics(t, runDir, runDir.Manifest.Runs[0].Stages[0])); stepCount == 0 || stepCount == 24 {
		t.Errorf("got %d steps with rows, expected some of 24", stepCount)
	}
	if got, expected := listSkipped(two), listSkipped(one); !slices.Equal(got, expected) {
		t.Errorf("two ranks: got %q, expected %q", got, expected)
	}
}

// One rank's interruption leaves a snapshot of all, from which any number of ranks can resume.
func TestRanksResumeAtAnotherCount(t *testing.T) {
	overrides := []string{"train.steps=60", "train.learning_rate=1e-3"}
	uninterrupted := newWorld(t, t.TempDir(), 1, overrides...)
	requireNoError(t, uninterrupted.runRanks())
	stage := openRunDir(t, uninterrupted.dir).Manifest.Runs[0].Stages[0]

	dir := t.TempDir()
	trainingDir := (&rundir.Reader{Dir: filepath.Join(dir, "out")}).TrainingDir(stage.Training)
	first := newWorld(t, dir, 3, overrides...)
	ctx, cancel := context.WithCancel(t.Context())
	first.ranks[2].ctx = ctx
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if metrics, _ := os.ReadFile(filepath.Join(trainingDir, "metrics.jsonl")); len(metrics) > 0 {
				cancel()
			}
		}
	}()
	err := first.runRanks()
	if steps := checkpoint.ListSnapshots(trainingDir); err == nil || !strings.HasPrefix(err.Error(), "rank 2: ") || len(steps) != 1 {
		t.Fatalf("got %v and the snapshots %v, expected rank 2's interruption and one snapshot", err, steps)
	}
	second := newWorld(t, dir, 2, overrides...)
	requireNoError(t, second.runRanks())
	assertSameResults(t, second, uninterrupted)
	if !strings.Contains(second.messages.String(), "resuming after step") {
		t.Errorf("the second run did not resume:\n%s", &second.messages)
	}
}

func TestFailureOnOneRankDoesNotStopOtherVariants(t *testing.T) {
	// The loss fails only on rank 1, and so during the other ranks' backward pass.
	t.Setenv(failAfterVariable, "100")
	w := newWorld(t, t.TempDir(), 3, "loss.plugin=failing", `sweep={"decoder.plugin" = ["skila-v", "text"]}`)
	w.ranks[1].env.Plugins = newRegistry(t, "env", failAfterVariable+"=1")
	err := w.runRanks()
	requireErrorWith(t, err, "1 of 2 runs failed")
	requireErrorWith(t, err, "rank 1: step 2")
	if !strings.Contains(w.table.String(), "text") {
		t.Errorf("got the table\n%s\nexpected a row for the text decoder", &w.table)
	}
}

func TestRanksRejectDifferentPlans(t *testing.T) {
	w := newWorld(t, t.TempDir(), 2)
	w.ranks[1].selection.Overrides = []string{"train.steps=4"}
	requireErrorWith(t, w.runRanks(), "ranks 0 and 1 differ")
}

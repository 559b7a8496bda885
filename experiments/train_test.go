package experiments

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/moments"
	"sketchlab/tables"
)

func TestResumeInSecondEpochGivesSameWeights(t *testing.T) {
	overrides := []string{
		"data.limit=18", "train.steps=10", "train.save_every=3", "loss.plugin=failing", "decoder.standardize=true",
		"validation.source=builtin:maze", "validation.limit=4", "validation.every=5",
	}
	t.Setenv(failAfterVariable, "100")
	uninterrupted, expected := runToCompletion(t, t.TempDir(), overrides...)

	dir := t.TempDir()
	t.Setenv(failAfterVariable, "8") // seven steps and one validation
	_, err := runExperiment(t, dir, overrides...)
	requireErrorWith(t, err, "step 8")
	t.Setenv(failAfterVariable, "6") // too few to start again
	resumed, got := runToCompletion(t, dir, overrides...)
	if readFile(t, checkpoint.GetWeightsPath(uninterrupted, expected.Stages[0].Training)) != readFile(t, checkpoint.GetWeightsPath(resumed, got.Stages[0].Training)) {
		t.Error("the resumed run has other weights")
	}
	if diff := cmp.Diff(readMetrics(t, uninterrupted, expected.Stages[0]), readMetrics(t, resumed, got.Stages[0])); diff != "" {
		t.Errorf("metrics (-uninterrupted +resumed):\n%s", diff)
	}
	if steps := checkpoint.ListSnapshots(resumed.TrainingDir(got.Stages[0].Training)); len(steps) > 0 {
		t.Errorf("got the snapshots %v after the stage, expected none", steps)
	}
}

func TestKeepBestStoresLowestValidationLoss(t *testing.T) {
	// The model soon overfits two samples.
	runDir, run := runToCompletion(t, t.TempDir(), "data.limit=2", "train.steps=40", "train.learning_rate=0.05", "train.schedule=constant",
		"validation.source=builtin:maze", "validation.limit=8", "validation.every=4", "validation.keep=best")
	best := map[string]float64{tables.ValidationLoss: math.Inf(1)}
	for _, line := range readMetrics(t, runDir, run.Stages[0]) {
		if loss, ok := line[tables.ValidationLoss]; ok && loss < best[tables.ValidationLoss] {
			best = line
		}
	}
	metadata, err := checkpoint.ReadMetadata(checkpoint.GetWeightsPath(runDir, run.Stages[0].Training))
	requireNoError(t, err)
	if step := metadata.State.Step; step != int(best["step"]) || step == 40 {
		t.Errorf("got step %d, expected %v, which must not be the last", step, best["step"])
	}
}

// assertFrozen checks that later has every tensor of earlier, unchanged.
func assertFrozen(t *testing.T, earlier, later map[string][]float32) {
	t.Helper()
	for name, values := range earlier {
		if !slices.Equal(values, later[name]) {
			t.Errorf("%s was frozen, but changed or was lost", name)
		}
	}
}

func TestStagesTrainOnlyTheirGroups(t *testing.T) {
	runDir, run := runToCompletion(t, t.TempDir(), `stage=[
		{name = "connector", trains = ["connector"], decoder.plugin = "text"},
		{name = "projector", trains = ["projector"]},
		{name = "llm", trains = ["llm"]}]`)
	first, second, third := readTensors(t, runDir, run.Stages[0]), readTensors(t, runDir, run.Stages[1]), readTensors(t, runDir, run.Stages[2])
	for name := range first {
		if !strings.HasPrefix(name, "connector.") {
			t.Errorf("the first stage stored %s, expected only the connector", name)
		}
	}
	if len(second) != len(first)+2 || len(third) <= len(second) {
		t.Errorf("got %d, %d and %d tensors, expected n, n+2 and more", len(first), len(second), len(third))
	}
	assertFrozen(t, first, third)
	assertFrozen(t, second, third)
}

func TestRecomputeChangesNoWeight(t *testing.T) {
	var stored [2]string
	for i, override := range []string{"train.recompute=false", "train.recompute=true"} {
		runDir, run := runToCompletion(t, t.TempDir(), override, "model.layers=2", "train.lora.rank=2", "eval=[]")
		stored[i] = readFile(t, checkpoint.GetWeightsPath(runDir, run.Stages[0].Training))
	}
	if stored[0] != stored[1] {
		t.Error("the weights differ")
	}
}

func TestSingleStepHasLearningRate(t *testing.T) {
	runDir, run := runToCompletion(t, t.TempDir(), "train.steps=1", "train.learning_rate=0.25", "decoder.plugin=text", "eval=[]")
	if got := readMetrics(t, runDir, run.Stages[0])[0]["learning_rate"]; got != 0.25 {
		t.Errorf("got the learning rate %v, expected 0.25", got)
	}
}

func TestStandardizedTargetsHaveUnitVariance(t *testing.T) {
	c := newFixture(t, t.TempDir()).openCollator("decoder.standardize=true", "data.limit=200", "model.width=96")
	sketches, err := features.SampleSketches(t.Context(), c.Targets.Source, c.Reader, 200)
	requireNoError(t, err)
	var accumulator moments.Accumulator
	for _, pooled := range sketches {
		projected, err := c.Model.Core.ProjectTargets(c.Model.Statistics.Standardize(pooled))
		requireNoError(t, err)
		accumulator.Add(projected)
	}
	var variance float32
	deviations := accumulator.StdDev().Data
	for _, deviation := range deviations {
		variance += deviation * deviation / float32(len(deviations))
	}
	if variance < 0.7 || variance > 1.3 {
		t.Errorf("got the variance %v, expected about 1", variance)
	}
}

// This is chiefly for the race detector: the jobs use the same data and feature stores.
func TestFailedJobDoesNotStopConcurrentJobs(t *testing.T) {
	t.Setenv(failAfterVariable, "1")
	selection := writeExperiment(t, t.TempDir(), "seeds=[1, 2]", `sweep={"loss.plugin" = ["failing", "mse"]}`, `eval.interventions=["oracle"]`, "data.bad_rows=skip")
	_, err := Run(t.Context(), Environment{Plugins: newRegistry(t)}, selection, RunOptions{MaxParallel: 4})
	if expected := "2 of 4 runs failed; small[loss.plugin=failing], seed 1"; err == nil || !strings.HasPrefix(err.Error(), expected) {
		t.Errorf("got the error %v, expected %q", err, expected)
	}
	if scored, _ := filepath.Glob(filepath.Join(selection.Dir, "score/*/measures.json")); len(scored) != 4 {
		t.Errorf("got %d scored evals, expected 4", len(scored))
	}
}

// BenchmarkPrepareBatch times the collation that runs during each step of the quickstart.
func BenchmarkPrepareBatch(b *testing.B) {
	c := newFixture(b, b.TempDir()).openCollator("decoder.plugin=skila", "train.batch_size=32")
	rows := data.NewSampler(c.Reader.Corpus, 0).GetRows(0)
	collateBatch := func() {
		_, err := c.CollateRows(b.Context(), c.Reader.Corpus.Train, rows, data.SampleSeeds{})
		requireNoError(b, err)
	}
	collateBatch() // warms the cache
	for b.Loop() {
		collateBatch()
	}
}

package results

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/experiments/rundir"
	"sketchlab/tables"
	"sketchlab/tables/report"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, part string) {
	t.Helper()
	if message := fmt.Sprint(err); !strings.Contains(message, part) || strings.Contains(message, "\n") {
		t.Errorf("got %v, expected one line with %q", err, part)
	}
}

func createWriter(t testing.TB) *rundir.Writer {
	t.Helper()
	w, err := rundir.Create(t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, w.Close()) })
	return w
}

func newRun(name string, seed uint64) rundir.Run {
	id := fmt.Sprint(name, "-", seed)
	return rundir.Run{
		Name: name, Variant: name, Seed: seed,
		Settings:     map[string]string{"loss.weight": "0.5", "model.source": "/here"},
		Fingerprints: map[string]string{"model.source": "abc"},
		Evals: []rundir.Eval{{
			Name: "maze", Decoding: id, Scoring: id, Settings: map[string]string{"max_tokens": "64"},
			Conditions: rundir.Conditions{Items: "mazes", Prompt: "Solve.", ImageLimits: "4-16", Scorer: "exact"},
		}},
	}
}

// storeResults stores results on n items, in which item i is correct if the seed divides i.
func storeResults(t testing.TB, w *rundir.Writer, run rundir.Run, n int) {
	t.Helper()
	eval := run.Evals[0]
	requireNoError(t, w.StoreItems(eval.Items, n, func(i int) (rundir.Item, error) {
		return rundir.Item{ID: fmt.Sprint(i), Prompt: "Solve.", Reference: "up"}, nil
	}))
	decoding, err := w.OpenPredictions(eval.Decoding)
	requireNoError(t, err)
	itemScores := make([]rundir.ItemScore, n)
	metric := tables.Metric{Name: "accuracy", Value: 100 / float64(run.Seed), Max: 100, N: n}
	for i := range n {
		requireNoError(t, decoding.Add(rundir.Prediction{Index: i, Text: "before|after", Spans: []rundir.Span{{TextOffset: 7, Steps: 4}}}))
		itemScores[i].Unparsed = true
		if i%int(run.Seed) == 0 {
			itemScores[i] = rundir.ItemScore{Answer: "up", Score: 1}
		}
		metric.Influence = append(metric.Influence, (100*itemScores[i].Score-metric.Value)/float64(n))
	}
	requireNoError(t, decoding.Finish())
	requireNoError(t, decoding.Close())
	requireNoError(t, w.WriteScores(eval.Scoring, itemScores, []tables.Metric{metric}, nil))
}

func createWithManifest(t testing.TB, runs ...rundir.Run) *rundir.Writer {
	t.Helper()
	w := createWriter(t)
	var variants []string
	for _, run := range runs {
		variants = appendUnique(variants, run.Variant)
	}
	requireNoError(t, w.WriteManifest(rundir.Manifest{Name: "test", Runs: runs}, nil, variants))
	return w
}

func createWithResults(t testing.TB, items int, runs ...rundir.Run) string {
	t.Helper()
	w := createWithManifest(t, runs...)
	for _, run := range runs {
		storeResults(t, w, run, items)
	}
	return w.Dir
}

func TestJoinMergesSeeds(t *testing.T) {
	moved := newRun("a", 4)
	moved.Settings["model.source"] = "/there"
	first := createWithManifest(t, newRun("a", 1), newRun("a", 2), newRun("b", 1))
	storeResults(t, first, newRun("a", 1), 8)
	study, err := Load(first.Dir, createWithResults(t, 8, newRun("a", 1), newRun("a", 2), moved), first.Dir)
	requireNoError(t, err)
	c, err := tables.Compare(study)
	requireNoError(t, err)
	if s := c.Scores[0]; len(c.Scores) != 1 || s.Seeds != 3 || s.Value != 175.0/3 || s.ResponseCount != 24 || s.Unparsed != 10 {
		t.Errorf("got %+v", s)
	}
	if !slices.Contains(c.Notes, "No results yet: b.") {
		t.Errorf("notes: %q", c.Notes)
	}
}

func TestJoinRejectsDifferentSettingsAndConditions(t *testing.T) {
	for _, test := range []struct {
		name     string
		change   func(*rundir.Run)
		expected string
	}{
		{"a", func(r *rundir.Run) { r.Settings["loss.weight"] = "5" }, `"a" has loss.weight = "0.5" in one and "5" in the other`},
		{"a", func(r *rundir.Run) { r.Settings["extra"] = "1" }, `has extra = "" in one`},
		{"a", func(r *rundir.Run) { r.Fingerprints["model.source"] = "def" }, "a different model.source"},
		{"a", func(r *rundir.Run) { r.Evals[0].Settings["max_tokens"] = "8" }, `on "maze" has max_tokens = "64"`},
		{"b", func(r *rundir.Run) { r.Evals[0].Items = "other" }, "different items"},
		{"b", func(r *rundir.Run) { r.Evals[0].Prompt = "" }, "different prompts"},
		{"b", func(r *rundir.Run) { r.Evals[0].ImageLimits = "4-64" }, "different picture limits"},
		{"b", func(r *rundir.Run) { r.Evals[0].Scorer = "kit" }, "different scorers"},
	} {
		other := newRun(test.name, 2)
		test.change(&other)
		_, err := Load(createWithManifest(t, newRun("a", 1)).Dir, createWithManifest(t, other).Dir)
		assertErrorContains(t, err, test.expected)
	}
}

func TestOneExperimentMayVaryItsConditions(t *testing.T) {
	large := newRun("large", 1)
	large.Evals[0].ImageLimits = "4-64"
	study, err := Load(createWithManifest(t, newRun("a", 1), large).Dir, createWithManifest(t, newRun("a", 2)).Dir)
	requireNoError(t, err)
	if expected := []string{"The scores on maze come from different picture limits."}; !slices.Equal(study.Notes, expected) {
		t.Errorf("got %q", study.Notes)
	}
}

func TestValidationLossIsThatOfKeptStep(t *testing.T) {
	curves := []tables.Curve{{Name: tables.ValidationLoss, Steps: []int{1, 2, 3, 4}, Values: []float64{8, 9, 1, 1}}}
	if loss := findValidationLoss(curves, 2); *loss != 9 {
		t.Errorf("got %v, expected 9", *loss)
	}
}

func TestLoadNamesCorruptScoreFile(t *testing.T) {
	dir := createWithResults(t, 4, newRun("a", 1))
	requireNoError(t, os.Truncate(filepath.Join(dir, "score", "a-1", "measures.json"), 20))
	_, err := Load(dir)
	assertErrorContains(t, err, "measures.json is corrupt")
}

// The directory was written by a real run, and has lost only its weights, events
// and most of its metrics. Every release must read it, so never rewrite it.
func TestFormat1StaysReadable(t *testing.T) {
	join, err := OpenJoin("../rundir/testdata/format-1")
	requireNoError(t, err)
	study, err := join.ReadStudy()
	requireNoError(t, err)
	run := study.Variants[1].Runs[0]
	own, swap := run.Results[0], run.Results[1]
	if study.Options.Baseline != "direct" || run.ValidationLoss == nil || len(run.Curves) == 0 ||
		own.Metrics[0].N != 2 || own.Latents.Steps != 4 || swap.Intervention != "swap" {
		t.Errorf("got %+v", run)
	}
	if notes := study.Variants[0].Notes; len(notes) != 1 || !strings.Contains(notes[0], "another version of the scorer") {
		t.Errorf("notes %q, expected one on the scorer's version", notes)
	}
	browsers, err := join.ReadBrowsers(10)
	requireNoError(t, err)
	if item := browsers[0].Items[1]; len(item.Images) != 1 || len(item.Responses) != 3 || item.Responses[1].Trace[0].Latents != 2 {
		t.Errorf("got %+v", item)
	}
}

func TestReadBrowsersPrefersDisagreements(t *testing.T) {
	join, err := OpenJoin(createWithResults(t, 8, newRun("a", 1), newRun("a", 4), newRun("b", 2)))
	requireNoError(t, err)
	browsers, err := join.ReadBrowsers(4)
	requireNoError(t, err)
	b := browsers[0]
	var ids []string
	for _, item := range b.Items {
		ids = append(ids, item.ID)
	}
	// The variants disagree on the odd items, which make up three of the four selected.
	if b.Total != 8 || !slices.Equal(ids, []string{"0", "1", "3", "5"}) ||
		!slices.Equal(b.Sources, []report.ResponseSource{{Variant: "a", Seed: 1}, {Variant: "b", Seed: 2}}) {
		t.Errorf("got items %q of %+v", ids, b)
	}
	trace := []report.TracePart{{Text: "before|"}, {Latents: 4}, {Text: "after"}}
	expected := report.Item{ID: "1", Prompt: "Solve.", Reference: "up", Responses: []report.Response{
		{Trace: trace, Answer: "up", Score: 1}, {Trace: trace, Unparsed: true},
	}}
	if diff := cmp.Diff(expected, b.Items[1]); diff != "" {
		t.Error(diff)
	}
}

func Benchmark100000Items(b *testing.B) {
	join, err := OpenJoin(createWithResults(b, 100_000, newRun("a", 1), newRun("a", 2), newRun("b", 4), newRun("b", 5), newRun("c", 8)))
	requireNoError(b, err)
	b.Run("table", func(b *testing.B) {
		for b.Loop() {
			study, err := join.ReadStudy()
			requireNoError(b, err)
			_, err = tables.Compare(study)
			requireNoError(b, err)
		}
	})
	b.Run("browser", func(b *testing.B) {
		for b.Loop() {
			_, err := join.ReadBrowsers(2000)
			requireNoError(b, err)
		}
	})
}

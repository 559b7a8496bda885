package tables

import (
	"slices"
	"strings"
	"testing"
)

func assertNoNote(t *testing.T, c *Comparison, part string) {
	t.Helper()
	if slices.ContainsFunc(c.Notes, func(note string) bool { return strings.Contains(note, part) }) {
		t.Errorf("unexpected note with %q: %q", part, c.Notes)
	}
}

func TestNotesDistinguishFailuresRefusalsAndPendingResults(t *testing.T) {
	pending := Result{Eval: "maze", Items: "mazes"}
	refused := pending
	refused.Refused = 2
	c := mustCompare(t, Study{Variants: []Variant{
		{Name: "a", Runs: []Run{
			{Seed: 1, Results: []Result{newResult("", 0, 9)}},
			{Seed: 2, Results: []Result{pending}, Failed: true},
			{Seed: 3, Results: []Result{pending}},
		}},
		{Name: "hosted", Seedless: true, Runs: []Run{{Seed: 1, Results: []Result{refused}, Failed: true}}},
	}})
	assertNote(t, c, "Failed, so results are missing; run again to retry: a (seed 2), hosted.")
	assertNote(t, c, "still missing: a (seed 3 on maze).")
	assertNote(t, c, "retry them: hosted (2 items of maze).")
	assertNoNote(t, c, "No results yet")
}

func TestSeedNotesNameEvalsWithOtherSeedCounts(t *testing.T) {
	extra := newResult("", 0, 9)
	extra.Eval = "extra"
	v := newVariant("a", newResult("", 0, 9), extra)
	v.Runs = append(v.Runs, Run{Seed: 2, Results: []Result{newResult("", 0, 12)}})
	c := mustCompare(t, Study{Variants: []Variant{v}})
	assertNote(t, c, "between seeds: a (on extra).")
	assertNote(t, c, "both seeds and items: a (on maze).")
}

func TestNotesDescribeTrainingData(t *testing.T) {
	a, b := newVariant("a", newResult("", 0, 9)), newVariant("b", newResult("", 0, 9))
	a.Runs[0].TrainingRows = []TrainingRows{{Count: 10, Digest: "all"}}
	b.Runs[0].TrainingRows = []TrainingRows{{Count: 10, Digest: "all"}, {Count: 10, Digest: "all"}}
	assertNoNote(t, mustCompare(t, Study{Variants: []Variant{a, b}}), "training")

	b.Runs[0].TrainingRows = []TrainingRows{{Count: 3, Skipped: 7, Digest: "some"}}
	b.Runs[0].Results[0].InTraining = 4
	c := mustCompare(t, Study{Variants: []Variant{a, b}})
	assertNote(t, c, "training rows: a (10), b (3).")
	assertNote(t, c, "7 of 10 training rows were skipped as bad rows: b.")
	assertNote(t, c, "4 of the 300 items of maze also occur in the training data: b.")
}

package tables

import (
	"math"
	"slices"
	"testing"
)

func TestLatentUseIsClassifiedByInterval(t *testing.T) {
	rarelyTriggered := newLatentVariant("a", 200, 199, 200, 0)
	rarelyTriggered.Runs[0].Results[0].Latents.Triggered = 6
	for name, test := range map[string]struct {
		variant  Variant
		expected string
	}{
		"a large drop":               {newLatentVariant("a", 200, 100, 200, 0), latentsUsed},
		"no drop on many items":      {newLatentVariant("a", 200, 199, 200, 0), latentsNotUsed},
		"a wide interval":            {newVariant("a", newResult("", 0, 150), newResult("swap", 80, 224)), latentUseInconclusive},
		"score too low to drop":      {newLatentVariant("a", 3, 3, 3, 0), latentUseInconclusive},
		"few items with latents":     {rarelyTriggered, latentUseInconclusive},
		"oracle raises a poor score": {newLatentVariant("a", 20, 19, 200, 0), trueTargetsHelp},
	} {
		t.Run(name, func(t *testing.T) {
			assertNote(t, mustCompare(t, Study{Variants: []Variant{test.variant}}), test.expected)
		})
	}
}

func TestLatentUseDoesNotDependOnTheRowsShown(t *testing.T) {
	study := Study{Variants: []Variant{newVariant("a", newResult("", 0, 200), newResult("swap", 0, 193))}}
	for _, name := range []string{"b", "c", "d"} {
		study.Variants = append(study.Variants, newLatentVariant(name, 200, 200, 200, 0))
	}
	for _, rows := range [][]string{{"a"}, nil} {
		study.Options.Rows = rows
		c := mustCompare(t, study)
		if significant := c.Scores[2].Delta.Significant(); significant != (rows != nil) {
			t.Errorf("rows %q: significant=%v; the correction must decide this input's p", rows, significant)
		}
		assertNote(t, c, latentsUsed+": a.")
	}
}

// newSwappedRun returns a run in which swap changes the items from first up to end. All of
// them are correct with the model's own latents, and wrongCount are wrong under swap.
func newSwappedRun(seed uint64, first, end, wrongCount int) Run {
	swapped := newResult("swap", 0, 300-wrongCount)
	swapped.Changed = &ChangedItems{Count: end - first}
	for index := first; index < end; index++ {
		swapped.Changed.Clusters = append(swapped.Changed.Clusters, index)
	}
	if size := end - first; size > 0 {
		swapped.Changed.Metrics = []Metric{newRateMetric("accuracy", size, wrongCount, size)}
		swapped.Changed.Reference = []Metric{newRateMetric("accuracy", size, 0, size)}
	}
	return Run{Seed: seed, Results: []Result{newResult("", 0, 300), swapped}}
}

func TestInterventionIsMeasuredOnChangedItems(t *testing.T) {
	compareRuns := func(runs ...Run) (*Comparison, *Score) {
		c := mustCompare(t, Study{Variants: []Variant{{Name: "a", Runs: runs}}})
		return c, c.Scores[slices.IndexFunc(c.Scores, func(s *Score) bool { return s.Intervention == "swap" })]
	}
	c, score := compareRuns(newSwappedRun(1, 10, 30, 12), newSwappedRun(2, 20, 60, 24), newSwappedRun(3, 0, 0, 0))
	if math.Abs(score.Value-40) > 1e-9 || math.Abs(score.Delta.Value+60) > 1e-9 || score.Seeds != 2 || *score.Changed != 60 {
		t.Errorf("score %+v with Δ %+v; expected 40 and -60 on 60 items of 2 seeds", score, score.Delta)
	}
	if cell := c.Tables[1].Sections[0].Lines[1].Cells[2]; cell.Value != "60 of 600" {
		t.Errorf("changed cell %q", cell.Value)
	}
	assertNote(t, c, latentsUsed)

	c, _ = compareRuns(newSwappedRun(1, 0, 4, 0))
	assertNote(t, c, latentUseInconclusive)

	c, score = compareRuns(newSwappedRun(1, 0, 0, 0))
	if score.Delta != nil {
		t.Errorf("Δ %+v without a changed item", score.Delta)
	}
	assertNote(t, c, "changes no item: a (maze under swap)")
	assertNote(t, c, latentUseInconclusive)
}

func TestUnknownInterventionIsShownInOrderWithoutConclusion(t *testing.T) {
	v := newVariant("a", newResult("", 0, 200), newResult("shuffle", 0, 100), newResult("dropout", 0, 150))
	c := mustCompare(t, Study{Variants: []Variant{v}})
	var lines []string
	for _, line := range c.Tables[1].Sections[0].Lines {
		lines = append(lines, line.Labels[1]+" "+line.Cells[1].Value)
	}
	if expected := []string{"own ", "shuffle -33.3", "dropout -16.7"}; !slices.Equal(lines, expected) {
		t.Errorf("got %q, expected %q", lines, expected)
	}
	assertNote(t, c, "corrected for 2 interventions")
	assertNoNote(t, c, "latents")
}

func TestInterventionIsPairedWithItsOwnSeeds(t *testing.T) {
	v := newVariant("a", newResult("", 0, 90), newResult("swap", 0, 90))
	v.Runs = append(v.Runs, Run{Seed: 2, Results: []Result{newResult("", 0, 270), {Eval: "maze", Intervention: "swap"}}})
	if delta := mustCompare(t, Study{Variants: []Variant{v}}).Scores[2].Delta; delta.Value != 0 {
		t.Errorf("Δ %v includes a seed that has no result under swap", delta.Value)
	}
}

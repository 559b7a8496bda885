package tables

import (
	"slices"
	"testing"
)

func TestOnlyComparableScoresAreCompared(t *testing.T) {
	input := Input{Key: "data.source", Settings: "train.jsonl"}
	unmarked := []string{"base", "new"}
	for name, test := range map[string]struct {
		transform func(base, other *Variant)
		expected  []string
		note      string
	}{
		"equal conditions": {func(_, _ *Variant) {}, []string{"base", "new*", "Δ vs base"}, "paired by item"},
		"other items":      {func(_, v *Variant) { v.Runs[0].Results[0].Items = "x" }, unmarked, "highest, as the items differ: maze"},
		"other scorer":     {func(_, v *Variant) { v.Runs[0].Results[0].Scorer = "x" }, unmarked, "No Δ on maze, as the scorers differ: new"},
		"edited input":     {func(_, v *Variant) { v.Inputs[input] = "edited" }, unmarked, "content of data.source changed"},
		"stale row":        {func(_, v *Variant) { v.Runs[0].Results[0].Stale = true }, []string{"base", "new (stale)"}, "until run again: new"},
		"stale baseline":   {func(v, _ *Variant) { v.Runs[0].Results[0].Stale = true }, []string{"base (stale)", "new"}, "baseline is stale: new"},
		"another input on purpose": {
			func(_, v *Variant) { v.Inputs = map[Input]string{{Key: "data.source", Settings: "more.jsonl"}: "more"} },
			[]string{"base", "new*", "Δ vs base"}, "paired by item",
		},
	} {
		t.Run(name, func(t *testing.T) {
			base, other := newVariant("base", newResult("", 0, 100)), newVariant("new", newResult("", 0, 200))
			base.Inputs, other.Inputs = map[Input]string{input: "first"}, map[Input]string{input: "first"}
			test.transform(&base, &other)
			c := mustCompare(t, Study{Options: Options{Baseline: "base"}, Variants: []Variant{base, other}})
			if actual := listRowLabels(c); !slices.Equal(actual, test.expected) {
				t.Errorf("rows %q, expected %q", actual, test.expected)
			}
			assertNote(t, c, test.note)
		})
	}
}

func TestNoPointIsChosenByTestItemsOrIncomparableMetrics(t *testing.T) {
	for note, transform := range map[string]func(*Study){
		"the data or the supervised tokens differ":   func(s *Study) { s.Variants[1].LossDefinition = "other" },
		"data overlaps the test eval maze in 1 item": func(s *Study) { s.Variants[1].Runs[0].Results[0].InValidation = 1 },
		"dev overlaps the test eval maze in 6 items": func(s *Study) {
			s.Options.ChooseBy, s.ChooseByOverlap = "dev", map[string]int{"maze": 6}
		},
		"data is stale at some point": func(s *Study) {
			results := s.Variants[0].Runs[0].Results
			results[0].Stale, results[1].Stale = true, true
		},
		"dev is stale at some point":            func(s *Study) { s.Options.ChooseBy, s.Variants[1].Runs[0].Results[1].Stale = "dev", true },
		"across the sweep (the items differ)":   func(s *Study) { s.Options.ChooseBy, s.Variants[1].Runs[0].Results[1].Items = "dev", "x" },
		"across the sweep (the scorers differ)": func(s *Study) { s.Options.ChooseBy, s.Variants[1].Runs[0].Results[1].Scorer = "dev", "x" },
	} {
		var study Study
		for i, name := range []string{"s[k=1]", "s[k=2]"} {
			dev := newResult("", 0, 50+10*i)
			dev.Eval = "dev"
			point := newVariant(name, newResult("", 0, 100), dev)
			point.Sweep = "s"
			point.Runs[0].ValidationLoss = new(float64(i))
			study.Variants = append(study.Variants, point)
		}
		transform(&study)
		c := mustCompare(t, study)
		assertNote(t, c, note)
		if slices.ContainsFunc(c.Scores, func(s *Score) bool { return s.Chosen }) {
			t.Errorf("%s: a point is chosen", note)
		}
	}
}

package tables

import (
	"slices"
	"strings"
	"testing"

	"sketchlab/tables/grid"
)

// newRateMetric returns a rate over n items, of which those at the indices [start, end) are correct.
func newRateMetric(name string, n, start, end int) Metric {
	mean := float64(end-start) / float64(n)
	influence := slices.Repeat([]float64{100 * -mean / float64(n)}, n)
	for i := start; i < end; i++ {
		influence[i] = 100 * (1 - mean) / float64(n)
	}
	return Metric{Name: name, Value: 100 * mean, Max: 100, N: n, Influence: influence}
}

// newResult returns a result on 300 mazes, of which those at the indices [from, to) are correct.
func newResult(intervention string, from, to int) Result {
	return Result{
		Eval: "maze", Intervention: intervention, Items: "mazes", ResponseCount: 300,
		Metrics: []Metric{newRateMetric("accuracy", 300, from, to), newRateMetric("accuracy/long", 100, 0, to/4)},
	}
}

func newVariant(name string, results ...Result) Variant {
	return Variant{Name: name, Runs: []Run{{Seed: 1, Results: results}}}
}

func newLatentVariant(name string, own, swap, oracle int, similarity float64) Variant {
	v := newVariant(name, newResult("", 20, 20+own), newResult("swap", 20, 20+swap), newResult("oracle", 3, 3+oracle))
	v.Notes = []string{"small seeded encoder"}
	v.Runs[0].Results[0].Latents = &LatentStats{Triggered: 297, Spans: 300, Steps: 1230, Forced: 6, Similarity: &similarity}
	return v
}

func newQuickstartStudy() Study {
	study := Study{Name: "quickstart", Options: Options{Baseline: "direct"}, Variants: []Variant{
		newVariant("direct", newResult("", 0, 177)),
		newVariant("text-cot", newResult("", 10, 286)),
		newLatentVariant("skila", 255, 254, 256, 0.981),
		newLatentVariant("skila-v", 170, 170, 171, 0.94),
		newLatentVariant("skila-v-grounded", 195, 6, 297, 0.12),
	}}
	study.Variants[1].Runs[0].Results[0].Unparsed = 2
	study.Variants[1].Runs[0].Results[0].Truncated = 1
	study.Variants[2].Runs[0].Curves = []Curve{{Name: TargetSpread, Steps: []int{1, 2, 3}, Values: []float64{0.6, 0.2, 0.05}}}
	study.Variants[4].Runs[0].Curves = []Curve{{Name: TargetSpread, Steps: []int{1, 2, 3}, Values: []float64{1, 0.9, 1.1}}}
	return study
}

// newPaperStudy has groups, seeds, a setting, several metrics per eval and published results.
func newPaperStudy() Study {
	study := Study{
		Name:    "encoders",
		Options: Options{Baseline: "base", Settings: []string{"decoder.tokens"}},
		Published: []PublishedResult{
			{Variant: "SkiLa", Group: "Unified", Eval: "mmvp", Value: 75.3, Source: "Table 1"},
			{Variant: "SkiLa", Group: "Unified", Eval: "MME-RealWorld", Metric: "Reasoning", Value: 99, Source: "Table 1"},
		},
	}
	for i, name := range []string{"base", "SkiLa-V", "SkiLa"} {
		v := Variant{Name: name, Group: []string{"", "Visual", "Unified"}[i], Seedless: i == 0}
		if i > 0 {
			v.Settings = map[string]string{"decoder.tokens": "27"}
		}
		for seed := range min(1+2*i, 3) {
			run := Run{Seed: uint64(seed + 1)}
			for _, eval := range [][]string{{"MMVP", "accuracy", "paired"}, {"V*", "accuracy"}, {"MME-RealWorld", "accuracy", "perception", "reasoning"}} {
				r := Result{Eval: eval[0], Items: eval[0], ResponseCount: 400}
				for j, metricName := range eval[1:] {
					metric := newRateMetric(metricName, 400, 5*seed, 260+20*i+7*seed-40*j)
					metric.Headline = true
					r.Metrics = append(r.Metrics, metric)
				}
				run.Results = append(run.Results, r)
			}
			v.Runs = append(v.Runs, run)
		}
		study.Variants = append(study.Variants, v)
	}
	return study
}

func mustCompare(t *testing.T, study Study) *Comparison {
	t.Helper()
	c, err := Compare(study)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func assertNote(t *testing.T, c *Comparison, part string) {
	t.Helper()
	if !slices.ContainsFunc(c.Notes, func(note string) bool { return strings.Contains(note, part) }) {
		t.Errorf("no note has %q: %q", part, c.Notes)
	}
}

// listRowLabels lists the first labels of the table of scores, with a star for the best.
func listRowLabels(c *Comparison) []string {
	var names []string
	for _, section := range c.Tables[0].Sections {
		for _, line := range section.Lines {
			name := line.Labels[0]
			if len(line.Cells) > 0 && line.Cells[0].Best {
				name += "*"
			}
			names = append(names, name)
		}
	}
	return names
}

func TestSweepIsChosenOnValidationData(t *testing.T) {
	// The test scores favor k=3, the validation loss k=1 and the eval dev k=2.
	sweep := func() Study {
		study := Study{Variants: []Variant{newVariant("plain", newResult("", 0, 100))}}
		for i, k := range []string{"1", "2", "3"} {
			dev := newResult("", 0, []int{50, 90, 70}[i])
			dev.Eval = "dev"
			v := newVariant("s[k="+k+"]", newResult("", 0, 150+10*i), dev)
			v.Sweep = "s"
			v.Runs[0].ValidationLoss = new(float64(i))
			study.Variants = append(study.Variants, v)
		}
		return study
	}
	unchosen := []string{"plain", "s[k=1]", "s[k=2]", "s[k=3]"}
	for _, test := range []struct {
		name      string
		transform func(*Study)
		expected  []string
	}{
		{"by loss", func(*Study) {}, []string{"plain", "s[k=1] (chosen)*", "s[k=2]", "s[k=3]"}},
		{"by eval", func(s *Study) { s.Options.ChooseBy = "dev" }, []string{"plain", "s[k=1]", "s[k=2] (chosen)*", "s[k=3]"}},
		{"a loss is missing", func(s *Study) { s.Variants[3].Runs[0].ValidationLoss = nil }, unchosen},
		{"a tie", func(s *Study) { s.Variants[2].Runs[0].ValidationLoss = new(0.0) }, unchosen},
		{"hiding a point does not change the choice", func(s *Study) { s.Options.Rows = []string{"s[k=3]", "plain"} }, []string{"s[k=3]", "plain"}},
		{"as the baseline", func(s *Study) { s.Options = Options{Baseline: "s", Rows: []string{"plain"}} }, []string{"plain", "Δ vs s[k=1]"}},
	} {
		study := sweep()
		test.transform(&study)
		if actual := listRowLabels(mustCompare(t, study)); !slices.Equal(actual, test.expected) {
			t.Errorf("%s: got %q, expected %q", test.name, actual, test.expected)
		}
	}
}

func TestOptionsSelectRowsAndColumns(t *testing.T) {
	study := newPaperStudy()
	study.Options.Rows = []string{"SkiLa", "nobody"}
	study.Options.Columns = []string{"MME-RealWorld/Reasoning", "MMVP/*", "MMVP", "POPE"}
	c := mustCompare(t, study)
	if actual, expected := listRowLabels(c), []string{"SkiLa", "Δ vs base", "SkiLa (published)"}; !slices.Equal(actual, expected) {
		t.Errorf("rows: got %q, expected %q", actual, expected)
	}
	expected := []grid.Header{{Group: "MME-RealWorld", Name: "reasoning"}, {Group: "MMVP", Name: "accuracy"}, {Group: "MMVP", Name: "paired"}}
	if actual := c.Tables[0].Columns; !slices.Equal(actual, expected) {
		t.Errorf("columns: got %q, expected %q", actual, expected)
	}
	assertNote(t, c, "table.rows: nobody")
	assertNote(t, c, "table.columns: POPE")
	assertNote(t, c, "corrected for 3 comparisons")
}

func TestIncomparableScoresGetNoDelta(t *testing.T) {
	otherItems, unfinished := newResult("", 0, 200), Result{Eval: "maze", Items: "mazes"}
	otherItems.Items = "other mazes"
	for _, test := range []struct {
		variants []Variant
		note     string
	}{
		{[]Variant{newVariant("a", newResult("", 0, 9))}, "baseline has no measured scores"},
		{[]Variant{newVariant("a", newResult("", 0, 9)), newVariant("base", unfinished)}, "No results yet: base"},
		{[]Variant{newVariant("a", otherItems), newVariant("base", newResult("", 0, 9))}, "No Δ on maze, as the items differ: a"},
		{[]Variant{newVariant("a", unfinished)}, "No results yet: a"},
		{
			[]Variant{{Name: "a", Runs: []Run{{Seed: 1, Results: []Result{newResult("", 0, 9)}}, {Seed: 2, Results: []Result{unfinished}}}}},
			"still missing: a (seed 2 on maze)",
		},
	} {
		c := mustCompare(t, Study{Options: Options{Baseline: "base"}, Variants: test.variants})
		assertNote(t, c, test.note)
		if slices.ContainsFunc(c.Scores, func(s *Score) bool { return s.Delta != nil }) {
			t.Errorf("%s: there is a Δ", test.note)
		}
		for _, format := range formats {
			renderComparison(t, c, format)
		}
	}
}

func TestSeedsOnDifferentItemsAreRejected(t *testing.T) {
	study := newPaperStudy()
	study.Variants[1].Runs[2].Results[0].Items = "other"
	if _, err := Compare(study); err == nil || !strings.Contains(err.Error(), "seeds 1 and 3 were scored on different items") {
		t.Errorf("got %v, expected an error that names both seeds", err)
	}
}

func BenchmarkCompare100000Items(b *testing.B) {
	study := Study{Options: Options{Baseline: "a"}}
	for i, name := range strings.Split("abcdefgh", "") {
		v := Variant{Name: name}
		for seed := range 3 {
			metrics := []Metric{newRateMetric("accuracy", 100_000, 900*seed, 60_000+1000*(i+seed))}
			v.Runs = append(v.Runs, Run{Seed: uint64(seed), Results: []Result{{Eval: "large", Metrics: metrics}}})
		}
		study.Variants = append(study.Variants, v)
	}
	for b.Loop() {
		if _, err := Compare(study); err != nil {
			b.Fatal(err)
		}
	}
}

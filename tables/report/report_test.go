package report

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sketchlab/tables"
)

const (
	markup = `</script><img src=x onerror="document.title='ran'"><b>&amp;`
	pixel  = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

func newResult(intervention string, correctCount int) tables.Result {
	influence := slices.Repeat([]float64{-float64(correctCount) / 100}, 100)
	for i := range correctCount {
		influence[i]++
	}
	metric := tables.Metric{Name: "accuracy", Value: float64(correctCount), Max: 100, N: 100, Influence: influence}
	return tables.Result{Eval: "maze", Intervention: intervention, ResponseCount: 100, Metrics: []tables.Metric{metric}}
}

// newStudy has a baseline, a variant with markup for a name and a sweep of two settings.
func newStudy() tables.Study {
	s := tables.Study{Name: markup, Options: tables.Options{Baseline: "direct"}, Variants: []tables.Variant{
		{Name: "direct", Runs: []tables.Run{{Results: []tables.Result{newResult("", 55)}}}},
		{Name: markup, Runs: []tables.Run{{Results: []tables.Result{newResult("", 70), newResult("swap", 5), newResult("oracle", 100)}}}},
	}}
	for i, tokens := range []string{"27", "9", "54"} {
		for j, weight := range []string{"0.1", "0.5"} {
			curve := tables.Curve{Name: tables.TextLoss}
			for step := 1; step <= 1000; step++ {
				curve.Steps = append(curve.Steps, step)
				curve.Values = append(curve.Values, 5*math.Pow(float64(step), -0.5-0.1*float64(i+j)))
			}
			s.Variants = append(s.Variants, tables.Variant{
				Name: "skila[" + tokens + "," + weight + "]", Group: "Sweep", Sweep: "skila",
				Point: map[string]string{"decoder.tokens": tokens, "loss.weight": weight},
				Runs: []tables.Run{{
					ValidationLoss: new(float64(i - j)), Curves: []tables.Curve{curve},
					Results: []tables.Result{newResult("", 80-7*i+4*j)},
				}},
			})
		}
	}
	return s
}

// newBrowsers has 25 items. The variants disagree on every fifth, and swap on all.
func newBrowsers() []Browser {
	b := Browser{Eval: markup, Total: 25, Sources: []ResponseSource{{Variant: "direct"}, {Variant: markup}, {Variant: markup, Intervention: "swap"}}}
	for i := range b.Total {
		direct := Response{Trace: []TracePart{{Text: "<answer>A</answer>"}}, Answer: "A", Score: float64(min(i%5, 1))}
		latent := Response{Trace: []TracePart{{Text: markup}, {Latents: 4, Forced: true}, {Text: "after"}}, Answer: markup, Score: 1}
		b.Items = append(b.Items, Item{
			ID: fmt.Sprint("item ", i), Prompt: markup, Reference: markup, Images: []string{pixel},
			Responses: []Response{direct, latent, {Unparsed: true}},
		})
	}
	return []Browser{b, {Eval: "second", Total: 9, Sources: b.Sources, Items: b.Items[:2]}}
}

func renderReport(t *testing.T, study tables.Study, browsers []Browser) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, study, browsers); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestWriteEscapesTextAndLoadsNoURL(t *testing.T) {
	page := renderReport(t, newStudy(), newBrowsers())
	if found := regexp.MustCompile(`<img|<b>|https?:|<link|url\(|NaN|Inf\b|ZgotmplZ`).FindString(page); found != "" {
		t.Errorf("the page has %q", found)
	}
	for _, id := range []string{"tables", "sweeps", "interventions", "training", "items"} {
		if !strings.Contains(page, `<section id="`+id+`">`) {
			t.Errorf("no section %q", id)
		}
	}
}

func TestWriteAcceptsUnfinishedStudy(t *testing.T) {
	run := tables.Run{
		Curves:  []tables.Curve{{Name: tables.TextLoss, Steps: []int{0}, Values: []float64{3}}},
		Results: []tables.Result{{Eval: "maze"}},
	}
	page := renderReport(t, tables.Study{Variants: []tables.Variant{{Name: "a", Runs: []tables.Run{run}}}}, nil)
	if strings.Contains(page, "NaN") || strings.Contains(page, "<script") || !strings.Contains(page, "No results yet: a") {
		t.Errorf("got\n%s", page)
	}
}

func TestBuildSweepChartsPlotsEachSetting(t *testing.T) {
	comparison, err := tables.Compare(newStudy())
	if err != nil {
		t.Fatal(err)
	}
	charts := buildSweepCharts(newStudy(), comparison)
	if len(charts) != 2 {
		t.Fatalf("got %d charts, expected one for each setting", len(charts))
	}
	c := charts[0]
	if c.xLabel != "decoder.tokens" || !slices.Equal(c.categories, []string{"9", "27", "54"}) || c.baseline.Value != 55 {
		t.Errorf("got %+v", c)
	}
	line := c.toPlot().Lines[1]
	if low, best := line.Markers[0], line.Markers[1]; line.Name != "loss.weight=0.5" || !best.Chosen || low.Chosen ||
		best.X <= low.X || best.Y >= low.Y || best.High >= best.Y || best.Low <= best.Y {
		t.Errorf("got %+v", line)
	}
}

func TestAxesChooseRoundTicks(t *testing.T) {
	for expected, a := range map[string]axis{
		"0 200 400 600 800 1000 1200": newLinearAxis(0, 1200),
		"45 50 55 60 65 70":           newLinearAxis(47.3, 66),
		"0.1 0.15 0.2 0.25 0.3":       newLinearAxis(0.1, 0.3),
		"-1 -0.5 0 0.5 1":             newLinearAxis(0, 0),
		"10 1 0.1 0.01":               newLogAxis(0.02, 6),
	} {
		var labels []string
		for _, t := range a.ticks {
			labels = append(labels, t.Label)
		}
		if actual := strings.Join(labels, " "); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}

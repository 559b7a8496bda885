package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"sketchlab/tables"
	"sketchlab/tables/stats"
)

// A chart is a plot's data, in the data's own units.
type chart struct {
	title, xLabel string
	// categories, if any, label the x positions 0, 1, …, and each point gets a marker.
	categories []string
	series     []series
	baseline   *tables.Score
}

type series struct {
	name      string
	color     int
	connected bool
	points    []point
}

type point struct {
	x float64
	stats.Estimate
	chosen bool
}

// chartSet keeps charts in the order of their first use.
type chartSet []*chart

func (s *chartSet) findOrAdd(title, xLabel string) *chart {
	for _, c := range *s {
		if c.title == title && c.xLabel == xLabel {
			return c
		}
	}
	*s = append(*s, &chart{title: title, xLabel: xLabel})
	return (*s)[len(*s)-1]
}

// addScore adds a score to a series, at a category. Either may be new.
func (c *chart) addScore(s series, category string, score *tables.Score) {
	if !slices.Contains(c.categories, category) {
		c.categories = append(c.categories, category)
	}
	i := slices.IndexFunc(c.series, func(other series) bool { return other.name == s.name })
	if i < 0 {
		i = len(c.series)
		c.series = append(c.series, s)
	}
	x := float64(slices.Index(c.categories, category))
	c.series[i].points = append(c.series[i].points, point{x, score.Estimate, score.Chosen && s.connected})
}

func findScore(c *tables.Comparison, variant string, template *tables.Score) *tables.Score {
	for _, s := range c.Scores {
		if s.Variant == variant && s.Eval == template.Eval && s.Metric == template.Metric && s.Intervention == "" {
			return s
		}
	}
	return nil
}

func findVariantIndex(study tables.Study, name string) int {
	return slices.IndexFunc(study.Variants, func(v tables.Variant) bool { return v.Name == name })
}

// buildSweepCharts plots each column of the table against each swept setting, with a
// line for each value of the sweep's other settings.
func buildSweepCharts(study tables.Study, comparison *tables.Comparison) chartSet {
	var charts chartSet
	for _, score := range comparison.Scores {
		i := findVariantIndex(study, score.Variant)
		if i < 0 || !score.Shown || score.Intervention != "" {
			continue
		}
		variant := study.Variants[i]
		for _, key := range slices.Sorted(maps.Keys(variant.Point)) {
			values := listSweptValues(study, variant.Sweep, key)
			if len(values) < 2 {
				continue
			}
			c := charts.findOrAdd(fmt.Sprintf("%s on %s: %s", variant.Sweep, score.Eval, score.Metric), key)
			c.categories = values
			if score.Delta != nil { // otherwise the baseline is not comparable
				c.baseline = findScore(comparison, comparison.Baseline, score)
			}
			name := cmp.Or(formatOtherSettings(variant.Point, key), variant.Sweep)
			c.addScore(series{name: name, color: len(c.series), connected: true}, variant.Point[key], score)
		}
	}
	return charts
}

// listSweptValues lists a setting's values, numbers in ascending order.
func listSweptValues(study tables.Study, sweep, key string) []string {
	var values []string
	for _, variant := range study.Variants {
		if value, ok := variant.Point[key]; ok && variant.Sweep == sweep && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	number := func(text string) float64 {
		value, _ := strconv.ParseFloat(text, 64) // non-numeric values sort as 0 and keep their order
		return value
	}
	slices.SortStableFunc(values, func(a, b string) int { return cmp.Compare(number(a), number(b)) })
	return values
}

func formatOtherSettings(point map[string]string, except string) string {
	var settings []string
	for _, key := range slices.Sorted(maps.Keys(point)) {
		if key != except {
			settings = append(settings, key+"="+point[key])
		}
	}
	return strings.Join(settings, ", ")
}

func buildInterventionCharts(study tables.Study, comparison *tables.Comparison) chartSet {
	var charts chartSet
	for _, score := range comparison.Scores {
		if score.Intervention == "" || !score.Shown {
			continue
		}
		c := charts.findOrAdd(score.Eval+": "+score.Metric, "latents")
		line := series{name: score.Variant, color: findVariantIndex(study, score.Variant)}
		isNew := !slices.ContainsFunc(c.series, func(s series) bool { return s.name == line.name })
		if own := findScore(comparison, score.Variant, score); isNew && own != nil {
			c.addScore(line, "own", own)
		}
		category := score.Intervention
		if score.Partial() {
			category += " (changed items)"
		}
		c.addScore(line, category, score)
	}
	return charts
}

var curveTitles = []struct{ name, title string }{
	{tables.TextLoss, "Next-token loss"},
	{tables.ValidationLoss, "Next-token loss on validation data"},
	{tables.LatentLoss, "Latent loss"},
	{tables.TargetSpread, "Variance of the targets between samples"},
}

func buildTrainingCharts(study tables.Study) chartSet {
	var charts chartSet
	for _, kind := range curveTitles {
		for i, variant := range study.Variants {
			for _, run := range variant.Runs {
				for _, curve := range run.Curves {
					if curve.Name == kind.name && slices.Max(curve.Values) > 0 {
						c := charts.findOrAdd(kind.title, strings.TrimSpace(curve.Stage+" step"))
						c.series = append(c.series, series{name: variant.Name, color: i, connected: true, points: downsampleCurve(curve)})
					}
				}
			}
		}
	}
	return charts
}

// maxCurvePoints is the maximum number of points in a plotted curve.
const maxCurvePoints = 120

// downsampleCurve averages consecutive steps, to at most maxCurvePoints points.
func downsampleCurve(curve tables.Curve) []point {
	var points []point
	size := (len(curve.Values) + maxCurvePoints - 1) / maxCurvePoints
	for start := 0; start < len(curve.Values); start += size {
		end := min(start+size, len(curve.Values))
		mean := stat.Mean(curve.Values[start:end], nil)
		points = append(points, point{
			x:        float64(curve.Steps[start]+curve.Steps[end-1]) / 2,
			Estimate: stats.Estimate{Value: mean, Low: mean, High: mean},
		})
	}
	return points
}

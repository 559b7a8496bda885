package tables

import (
	"cmp"
	"slices"
	"strings"

	"sketchlab/tables/stats"
)

// matchesName reports whether a name in the options refers to the row.
func (r *row) matchesName(name string) bool {
	return name == r.variant.Name || name == r.variant.Sweep || r.published && name+publishedSuffix == r.variant.Name
}

// findBaseline resolves the name of a sweep to its chosen point.
func (a *analysis) findBaseline() {
	name := a.study.Options.Baseline
	if name == "" {
		return
	}
	for _, r := range a.rows {
		if len(r.scores) > 0 && (r.variant.Name == name || r.variant.Sweep == name && r.chosen) {
			a.baseline = r
			return
		}
	}
	a.notes.add("No Δ, as the baseline has no measured scores or no chosen point", name)
}

// selectColumns also drops the scores of evals that no column shows.
func (a *analysis) selectColumns() {
	var all []*Score // one for each possible column, grouped by eval
	seen := map[column]bool{}
	for _, r := range a.rows {
		for _, score := range r.scores {
			if !seen[score.column()] {
				seen[score.column()] = true
				all = append(all, score)
			}
		}
	}
	all = groupByKey(all, func(s *Score) string { return s.Eval })
	patterns := a.study.Options.Columns
	if len(patterns) == 0 {
		for _, score := range all {
			patterns = appendUnique(patterns, score.Eval)
		}
	}
	for _, pattern := range patterns {
		found := false
		for _, s := range all {
			if pattern == s.Eval && s.headline || pattern == s.Eval+"/*" || strings.EqualFold(pattern, s.Eval+"/"+s.Metric) {
				found = true
				a.columns = appendUnique(a.columns, s.column())
			}
		}
		if !found {
			a.notes.add("No scores for these table.columns", pattern)
		}
	}
	for _, r := range a.rows {
		r.scores = slices.DeleteFunc(r.scores, func(s *Score) bool {
			return !slices.ContainsFunc(a.columns, func(c column) bool { return c.eval == s.Eval })
		})
	}
}

// publishedSuffix is part of a published row's name, so that every format shows it.
const publishedSuffix = " (published)"

// addPublished adds a row for each method with a published result for a measured metric.
func (a *analysis) addPublished() {
	var measured []*Score
	for _, r := range a.rows {
		measured = append(measured, r.scores...)
	}
	byName := map[string]*row{}
	for _, result := range a.study.Published {
		onEval := func(s *Score) bool { return strings.EqualFold(s.Eval, result.Eval) }
		i := slices.IndexFunc(measured, func(s *Score) bool {
			return onEval(s) && (strings.EqualFold(s.Metric, result.Metric) || result.Metric == "" && s.Primary)
		})
		if i < 0 {
			if slices.ContainsFunc(measured, onEval) {
				a.notes.add("Published figures left out, as there is no such metric", result.Eval+"/"+result.Metric)
			} else if len(a.study.Options.Columns) == 0 {
				a.notes.add("Published figures left out, as the eval has no scores", result.Eval)
			}
			continue
		}
		r := byName[result.Variant]
		if r == nil {
			r = &row{variant: Variant{Name: result.Variant + publishedSuffix, Group: result.Group}, published: true}
			byName[result.Variant] = r
			a.rows = append(a.rows, r)
		}
		template := measured[i]
		r.variant.Notes = appendUnique(r.variant.Notes, "Not measured here; figures from "+cmp.Or(result.Source, "the literature"))
		if r.findScore(template.column(), "") != nil {
			continue // the primary metric, given both by name and without
		}
		index := len(r.scores)
		if template.Primary {
			index = 0
		}
		r.scores = slices.Insert(r.scores, index, &Score{
			Variant: r.variant.Name, Group: r.variant.Group, Eval: template.Eval, Metric: template.Metric,
			Estimate: stats.Estimate{Value: result.Value}, Max: template.Max, Primary: template.Primary, Published: true,
		})
	}
}

func (a *analysis) selectRows() {
	if len(a.study.Options.Rows) == 0 {
		a.rows = groupByKey(a.rows, func(r *row) string { return r.variant.Group })
		return
	}
	var selected []*row
	for _, name := range a.study.Options.Rows {
		found := false
		for _, r := range a.rows {
			if r.matchesName(name) {
				found = true
				selected = appendUnique(selected, r)
			}
		}
		if !found {
			a.notes.add("No results for these table.rows", name)
		}
	}
	a.rows = selected
}

// groupByKey sorts values so that equal keys are adjacent, in order of first appearance.
func groupByKey[T any](values []T, key func(T) string) []T {
	first := map[string]int{}
	for i, value := range slices.Backward(values) {
		first[key(value)] = i
	}
	slices.SortStableFunc(values, func(a, b T) int { return first[key(a)] - first[key(b)] })
	return values
}

func appendUnique[T comparable](values []T, value T) []T {
	if slices.Contains(values, value) {
		return values
	}
	return append(values, value)
}

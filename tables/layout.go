package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sketchlab/tables/grid"
)

func (a *analysis) buildTables() []grid.Table {
	all := []grid.Table{a.buildScoreTable(), a.buildInterventionTable(), a.buildResponseTable()}
	return slices.DeleteFunc(all, func(t grid.Table) bool { return len(t.Sections) == 0 })
}

func (a *analysis) buildScoreTable() grid.Table {
	table := grid.Table{
		Title:  cmp.Or(a.study.Name, "Experiment") + ": scores with 95% intervals",
		Labels: append([]string{"Variant"}, a.study.Options.Settings...),
	}
	best := make([]string, len(a.columns))
	for i, c := range a.columns {
		table.Columns = append(table.Columns, grid.Header{Group: a.formatEvalHeader(c.eval), Name: c.metric})
		best[i] = a.findBestValue(c)
	}
	for _, r := range a.rows {
		line := grid.Line{Labels: []string{r.variant.Name}, Published: r.published}
		if r.chosen {
			line.Labels[0] += " (chosen)"
		}
		if slices.ContainsFunc(r.scores, func(s *Score) bool { return s.Stale && s.Shown && s.Intervention == "" }) {
			line.Labels[0] += " (stale)"
		}
		for _, key := range a.study.Options.Settings {
			line.Labels = append(line.Labels, cmp.Or(r.variant.Settings[key], grid.Missing))
		}
		deltas := grid.Line{Labels: make([]string, len(table.Labels)), Delta: true}
		for i, c := range a.columns {
			score := r.findScore(c, "")
			cell := formatScoreCell(score)
			cell.Best = r.canBeBest(score) && cell.Value == best[i]
			line.Cells = append(line.Cells, cell)
			deltas.Cells = append(deltas.Cells, formatDeltaCell(score))
		}
		table.AddLine(r.variant.Group, line)
		if slices.ContainsFunc(deltas.Cells, func(c grid.Cell) bool { return c.Value != grid.Missing }) {
			deltas.Labels[0] = "Δ vs " + a.baseline.variant.Name
			table.AddLine(r.variant.Group, deltas)
		}
	}
	return table
}

func (a *analysis) formatEvalHeader(eval string) string {
	if eval == a.study.Options.ChooseBy {
		return eval + " (validation)"
	}
	return eval
}

// canBeBest reports whether a row's score can be marked as the best. In a sweep only the
// chosen point can, since marking another would be model selection on test data.
func (r *row) canBeBest(score *Score) bool {
	return score != nil && !score.Stale && !r.published && (r.variant.Sweep == "" || r.chosen)
}

// findBestValue returns the highest value of a column as it is printed, or "" if
// there is none, all values are equal or the scores are not comparable.
func (a *analysis) findBestValue(c column) string {
	var scores []*Score
	var values []float64
	for _, r := range a.rows {
		if score := r.findScore(c, ""); r.canBeBest(score) {
			scores = append(scores, score)
			values = append(values, score.Value)
		}
	}
	if reason := findPairMismatch(scores, findMismatch); reason != "" {
		a.notes.add("No score is marked as the highest, as "+reason, c.eval)
		return ""
	}
	if len(values) == 0 || formatValue(slices.Max(values)) == formatValue(slices.Min(values)) {
		return ""
	}
	return formatValue(slices.Max(values))
}

func (a *analysis) buildInterventionTable() grid.Table {
	table := grid.Table{Title: "Interventions on the latents", Labels: []string{"Variant", "Latents"}}
	var columns []column
	partial := map[column]bool{}
	for _, r := range a.rows {
		for _, score := range r.scores {
			if score.Intervention != "" && score.Primary {
				columns = appendUnique(columns, score.column())
				partial[score.column()] = partial[score.column()] || score.Partial()
			}
		}
	}
	for _, c := range columns {
		group := a.formatEvalHeader(c.eval)
		table.Columns = append(table.Columns, grid.Header{Group: group, Name: c.metric}, grid.Header{Group: group, Name: "Δ vs own latents"})
		if partial[c] {
			table.Columns = append(table.Columns, grid.Header{Group: group, Name: "changed"})
		}
	}
	for _, r := range a.rows {
		var interventions []string
		for _, score := range r.scores {
			if score.Intervention != "" {
				interventions = appendUnique(interventions, score.Intervention)
			}
		}
		if len(interventions) == 0 {
			continue
		}
		own := grid.Line{Labels: []string{r.variant.Name, "own"}}
		for _, c := range columns {
			own.Cells = append(own.Cells, formatScoreCell(r.findScore(c, "")), grid.Cell{})
			if partial[c] {
				own.Cells = append(own.Cells, grid.Cell{})
			}
		}
		table.AddLine(r.variant.Group, own)
		for _, intervention := range interventions {
			line := grid.Line{Labels: []string{"", intervention}}
			for _, c := range columns {
				score := r.findScore(c, intervention)
				line.Cells = append(line.Cells, formatScoreCell(score), formatDeltaCell(score))
				if partial[c] {
					line.Cells = append(line.Cells, formatChangedCell(score))
				}
			}
			table.AddLine(r.variant.Group, line)
		}
	}
	return table
}

// buildResponseTable has a line for each eval with latents or with unparsed or truncated
// responses, and for each intervention that increases the number of those.
func (a *analysis) buildResponseTable() grid.Table {
	table := grid.Table{
		Title:   "Replies",
		Labels:  []string{"Variant", "Eval"},
		Columns: []grid.Header{{Group: "Replies", Name: "all"}, {Group: "Replies", Name: "unparsed"}, {Group: "Replies", Name: "cut off"}},
	}
	anyLatents := slices.ContainsFunc(a.rows, func(r *row) bool {
		return slices.ContainsFunc(r.scores, func(s *Score) bool { return s.Latents != nil })
	})
	if anyLatents {
		table.Title += " and their latents"
		for _, name := range []string{"triggered", "length", "forced", "similarity"} {
			table.Columns = append(table.Columns, grid.Header{Group: "Latents", Name: name})
		}
	}
	for _, r := range a.rows {
		name := r.variant.Name
		for _, s := range r.scores {
			var ownFailures int
			if own := r.findScore(s.column(), ""); own != nil && own != s {
				ownFailures = own.Unparsed + own.Truncated
			}
			if !s.Primary || s.Latents == nil && s.Unparsed+s.Truncated <= ownFailures {
				continue
			}
			line := grid.Line{Labels: []string{name, formatEvalLabel(s.Eval, s.Intervention)}}
			values := append([]string{strconv.Itoa(s.ResponseCount), strconv.Itoa(s.Unparsed), strconv.Itoa(s.Truncated)}, formatLatentRates(s)...)
			for _, value := range values[:len(table.Columns)] {
				line.Cells = append(line.Cells, grid.Cell{Value: value})
			}
			table.AddLine(r.variant.Group, line)
			name = ""
		}
	}
	return table
}

func formatLatentRates(s *Score) []string {
	values := []string{grid.Missing, grid.Missing, grid.Missing, grid.Missing}
	if s.Latents == nil {
		return values
	}
	rates := s.computeLatentRates()
	for i, rate := range []*float64{rates.TriggerRate, rates.MeanLength, rates.ForcedRate, rates.Similarity} {
		if rate != nil {
			values[i] = fmt.Sprintf([]string{"%.1f%%", "%.1f", "%.1f%%", "%.3f"}[i], *rate)
		}
	}
	return values
}

func formatScoreCell(score *Score) grid.Cell {
	switch {
	case score == nil:
		return grid.Cell{Value: grid.Missing}
	case score.Published:
		return grid.Cell{Value: formatValue(score.Value)}
	}
	return grid.Cell{Value: formatValue(score.Value), Interval: "[" + formatValue(score.Low) + ", " + formatValue(score.High) + "]"}
}

func formatChangedCell(score *Score) grid.Cell {
	if score == nil || score.Changed == nil {
		return grid.Cell{Value: grid.Missing}
	}
	return grid.Cell{Value: fmt.Sprintf("%d of %d", *score.Changed, score.ResponseCount)}
}

func formatDeltaCell(score *Score) grid.Cell {
	if score == nil || score.Delta == nil || score.Delta.P == nil {
		return grid.Cell{Value: grid.Missing}
	}
	d := score.Delta
	cell := grid.Cell{Value: formatSigned(d.Value), Interval: "[" + formatSigned(d.Low) + ", " + formatSigned(d.High) + "]", Significant: d.Significant()}
	switch p := *d.P; {
	case p < 0.001:
		cell.P = "p<0.001"
	case p < 0.1:
		cell.P = fmt.Sprintf("p=%.3f", p)
	default:
		cell.P = fmt.Sprintf("p=%.2f", p)
	}
	return cell
}

func formatValue(value float64) string { return strconv.FormatFloat(value, 'f', 1, 64) }

func formatSigned(value float64) string {
	return strings.Replace(fmt.Sprintf("%+.1f", value), "-0.0", "+0.0", 1)
}

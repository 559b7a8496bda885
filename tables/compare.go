package tables

import (
	"fmt"
	"slices"

	"sketchlab/tables/grid"
	"sketchlab/tables/stats"
)

// A Comparison is the analysis of a study.
type Comparison struct {
	Name string
	// Baseline is the row that differences are taken from; "" if there is none.
	Baseline string
	// Scores has every metric of the rows and evals that are shown. For each
	// row and eval the primary metric comes first, and interventions last.
	Scores []*Score
	// Tables has the scores, then the interventions and the response statistics
	// if there are any.
	Tables []grid.Table
	Notes  []string
}

// A row is a variant, or a published method, with its scores.
type row struct {
	variant           Variant
	published, chosen bool
	scores            []*Score
}

// findScore returns nil if r is nil or has no such score.
func (r *row) findScore(c column, intervention string) *Score {
	if r == nil {
		return nil
	}
	for _, score := range r.scores {
		if score.column() == c && score.Intervention == intervention {
			return score
		}
	}
	return nil
}

// An analysis is the intermediate state of [Compare].
type analysis struct {
	study    Study
	rows     []*row
	columns  []column
	baseline *row
	notes    noteSet
}

// Compare analyzes a study. Missing results, and a row, column or baseline in the options
// that matches nothing, produce notes and no error.
func Compare(study Study) (*Comparison, error) {
	a := &analysis{study: study}
	for _, variant := range study.Variants {
		scores, err := aggregateScores(variant)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", variant.Name, err)
		}
		a.rows = append(a.rows, &row{variant: variant, scores: scores})
	}
	a.choosePoints()
	a.findBaseline()
	a.selectColumns()
	a.addPublished()
	a.selectRows()
	a.testDifferences()
	a.noteRows()

	c := &Comparison{Name: study.Name, Tables: a.buildTables(), Notes: append(a.notes.formatSentences(study.Variants), study.Notes...)}
	if a.baseline != nil {
		c.Baseline = a.baseline.variant.Name
	}
	for _, r := range a.rows {
		for _, score := range r.scores {
			score.Chosen = r.chosen
			c.Scores = append(c.Scores, score)
		}
	}
	return c, nil
}

// testDifferences compares each score with its reference. The differences in
// the table of scores are one family of tests; those under interventions are another.
func (a *analysis) testDifferences() {
	var versusBaseline, interventions []*float64
	for _, r := range a.rows {
		for _, score := range r.scores {
			var difference stats.Contrast
			var ok bool
			family := &versusBaseline
			if score.Intervention == "" {
				score.Shown = slices.Contains(a.columns, score.column())
				difference, ok = a.compareWithBaseline(score)
			} else {
				family = &interventions
				score.Shown = score.Primary
				difference, ok = score.compareIntervention()
			}
			if !ok {
				continue
			}
			score.Delta = &Difference{Estimate: difference.Estimate()}
			if score.Shown {
				score.Delta.P = new(difference.PValue())
				*family = append(*family, score.Delta.P)
			}
		}
	}
	stats.ApplyHolm(versusBaseline)
	stats.ApplyHolm(interventions)
	a.noteCorrection(len(versusBaseline), len(interventions))
}

// compareWithBaseline returns a score's paired difference from the baseline's. ok is false
// if there is nothing to compare it with.
func (a *analysis) compareWithBaseline(score *Score) (difference stats.Contrast, ok bool) {
	baseline := a.baseline.findScore(score.column(), "")
	if score.Published || score.Stale || baseline == nil || baseline == score {
		return stats.Contrast{}, false
	}
	reason := findMismatch(score, baseline)
	if baseline.Stale {
		reason = "the baseline is stale"
	}
	if reason != "" {
		a.notes.add(fmt.Sprintf("No Δ on %s, as %s", score.Eval, reason), score.Variant)
		return stats.Contrast{}, false
	}
	return stats.NewContrast(score.sample, baseline.sample), true
}

package rundir

import (
	"path/filepath"

	"sketchlab/tables"
)

const (
	itemScoresFile   = "verdicts.jsonl"
	scoreSummaryFile = "measures.json"
)

// An ItemScore is the scorer's result for one response.
type ItemScore struct {
	ID        string  `json:"id"`
	Answer    string  `json:"answer"` // as extracted from the response
	Score     float64 `json:"score"`  // from 0 to 1
	Unparsed  bool    `json:"unparsed,omitzero"`
	Truncated bool    `json:"cut_off,omitzero"`
	// Visual is the task's evaluation of the response's sketches, in a type that the task defines.
	Visual any `json:"visual,omitempty"`
}

// A ScoreSummary is the part of a scoring that a table needs.
type ScoreSummary struct {
	ResponseCount int                  `json:"replies"`
	Unparsed      int                  `json:"unparsed"`
	Truncated     int                  `json:"cut_off"`
	Metrics       []tables.Metric      `json:"measures"`
	Changed       *tables.ChangedItems `json:"changed,omitzero"`
}

func (r *Reader) scoringPath(id, file string) string { return filepath.Join(r.Dir, "score", id, file) }

// IsScored reports whether a scoring is stored.
func (r *Reader) IsScored(id string) bool { return fileExists(r.scoringPath(id, scoreSummaryFile)) }

// ItemScoresPath returns the path of a scoring's item scores.
func (r *Reader) ItemScoresPath(id string) string { return r.scoringPath(id, itemScoresFile) }

// ReadItemScores returns the score of each item, in order.
func (r *Reader) ReadItemScores(id string) ([]ItemScore, error) {
	itemScores, _, err := readLines[ItemScore](r.ItemScoresPath(id))
	return itemScores, err
}

// ReadScoreSummary returns the summary of a stored scoring.
func (r *Reader) ReadScoreSummary(id string) (ScoreSummary, error) {
	return readJSON[ScoreSummary](r.scoringPath(id, scoreSummaryFile))
}

// WriteScores stores a scoring: a score for each item, in order, and the metrics,
// the primary one first. changed is nil without an intervention.
func (w *Writer) WriteScores(id string, itemScores []ItemScore, metrics []tables.Metric, changed *tables.ChangedItems) error {
	summary := ScoreSummary{ResponseCount: len(itemScores), Metrics: metrics, Changed: changed}
	for _, itemScore := range itemScores {
		if itemScore.Unparsed {
			summary.Unparsed++
		}
		if itemScore.Truncated {
			summary.Truncated++
		}
	}
	if err := writeLines(w.ItemScoresPath(id), itemScores...); err != nil {
		return err
	}
	return writeLines(w.scoringPath(id, scoreSummaryFile), summary)
}

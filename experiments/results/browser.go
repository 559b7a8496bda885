package results

import (
	"fmt"
	"slices"

	"sketchlab/experiments/rundir"
	"sketchlab/tables/report"
)

// An evalGroup is the scored evals, of different rows or interventions, on one set of items.
type evalGroup struct {
	sources []report.ResponseSource
	evals   []joinedEval // one for each source
}

// ReadBrowsers reads items for a report, with the responses of each row's first
// scored seed. limit bounds the number of items over all evals.
func (j *Join) ReadBrowsers(limit int) ([]report.Browser, error) {
	groups := j.groupEvals()
	var browsers []report.Browser
	for i, group := range groups {
		browser, err := group.readBrowser(limit / (len(groups) - i))
		if err != nil {
			return nil, err
		}
		if len(browser.Items) > 0 {
			browsers = append(browsers, browser)
			limit -= len(browser.Items)
		}
	}
	return browsers, nil
}

func (j *Join) groupEvals() []*evalGroup {
	var groups []*evalGroup
	byItems := map[[2]string]*evalGroup{} // by eval name and items ID
	for _, row := range j.rows {
		seedByEval := map[string]uint64{}
		for _, seed := range row.seeds {
			for _, joined := range seed.evals {
				eval := joined.eval
				if first, ok := seedByEval[eval.Name]; ok && first != seed.run.Seed || !joined.isScored() {
					continue
				}
				seedByEval[eval.Name] = seed.run.Seed
				key := [2]string{eval.Name, eval.Items}
				if byItems[key] == nil {
					byItems[key] = &evalGroup{}
					groups = append(groups, byItems[key])
				}
				group := byItems[key]
				group.sources = append(group.sources, report.ResponseSource{Variant: row.first.Name, Seed: seed.run.Seed, Intervention: eval.Intervention})
				group.evals = append(group.evals, joined)
			}
		}
	}
	return groups
}

func (g *evalGroup) readBrowser(limit int) (report.Browser, error) {
	scores, err := g.readItemScores()
	if err != nil {
		return report.Browser{}, err
	}
	first := g.evals[0]
	indices := selectItems(g.findDisagreements(scores), limit)
	items := make([]report.Item, len(indices))
	for i, index := range indices {
		items[i].ID = scores[0][index].ID
	}
	stored, err := first.reader.ReadItems(first.eval.Items, indices)
	if err != nil {
		return report.Browser{}, err
	}
	for i, item := range stored {
		items[i] = report.Item{ID: item.ID, Prompt: item.Prompt, Reference: item.Reference, Images: item.Images, Sketches: item.Sketches}
	}
	for source, joined := range g.evals {
		predictions, err := joined.reader.ReadPredictions(joined.eval.Decoding)
		if err != nil {
			return report.Browser{}, err
		}
		for i, index := range indices {
			prediction := findPrediction(predictions, index)
			score := scores[source][index]
			items[i].Responses = append(items[i].Responses, report.Response{
				Trace: buildTrace(joined.reader, prediction), Error: prediction.Error,
				Answer: score.Answer, Score: score.Score, Unparsed: score.Unparsed, Truncated: score.Truncated,
			})
		}
	}
	return report.Browser{Eval: first.eval.Name, Total: len(scores[0]), Sources: g.sources, Items: items}, nil
}

// findPrediction returns the zero value if the sorted predictions have none for the item at index.
func findPrediction(predictions []rundir.Prediction, index int) rundir.Prediction {
	i, found := slices.BinarySearchFunc(predictions, index, func(p rundir.Prediction, index int) int { return p.Index - index })
	if !found {
		return rundir.Prediction{}
	}
	return predictions[i]
}

// readItemScores returns [source][item].
func (g *evalGroup) readItemScores() ([][]rundir.ItemScore, error) {
	scores := make([][]rundir.ItemScore, len(g.evals))
	for i, joined := range g.evals {
		var err error
		if scores[i], err = joined.reader.ReadItemScores(joined.eval.Scoring); err != nil {
			return nil, err
		}
		if len(scores[i]) != len(scores[0]) {
			return nil, fmt.Errorf("%s has %d item scores, but another run on the same items has %d",
				joined.reader.ItemScoresPath(joined.eval.Scoring), len(scores[i]), len(scores[0]))
		}
	}
	return scores, nil
}

// findDisagreements reports for each item whether the variants' scores differ, without interventions.
func (g *evalGroup) findDisagreements(scores [][]rundir.ItemScore) []bool {
	disagree := make([]bool, len(scores[0]))
	for source, itemScores := range scores {
		for i, itemScore := range itemScores {
			if itemScore.Score != scores[0][i].Score && g.sources[source].Intervention == "" {
				disagree[i] = true
			}
		}
	}
	return disagree
}

// selectItems returns at most limit ascending indices, evenly spaced over the eval. Up to
// three quarters are disagreements, or more if the other items are too few.
func selectItems(disagree []bool, limit int) []int {
	groups := map[bool][]int{}
	for i, differs := range disagree {
		groups[differs] = append(groups[differs], i)
	}
	var selected []int
	selectFrom := func(group []int, count int) {
		count = min(count, len(group))
		for i := range count {
			selected = append(selected, group[i*len(group)/count])
		}
	}
	selectFrom(groups[true], max(limit-limit/4, limit-len(groups[false])))
	selectFrom(groups[false], limit-len(selected))
	slices.Sort(selected)
	return selected
}

// buildTrace interleaves a response's text with its spans. It omits a sketch that
// cannot be read, since users may delete sketches to save space.
func buildTrace(reader *rundir.Reader, prediction rundir.Prediction) []report.TracePart {
	var parts []report.TracePart
	var consumed int
	appendText := func(end int) {
		end = min(end, len(prediction.Text))
		if end > consumed {
			parts = append(parts, report.TracePart{Text: prediction.Text[consumed:end]})
			consumed = end
		}
	}
	for _, span := range prediction.Spans {
		appendText(span.TextOffset)
		part := report.TracePart{Latents: span.Steps, Forced: span.Forced}
		if span.Sketch != "" {
			part.Sketch, _ = rundir.EncodeThumbnail(reader.SketchSource(span))
		}
		parts = append(parts, part)
	}
	appendText(len(prediction.Text))
	return parts
}

package eval

import (
	"fmt"

	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
	"sketchlab/internal/score"
	"sketchlab/tables"
)

// readPredictions returns a finished decoding's prediction for each item.
func readPredictions(runDir *rundir.Reader, decodingID string, itemCount int) ([]rundir.Prediction, error) {
	predictions, err := runDir.ReadPredictions(decodingID)
	if err == nil && len(predictions) != itemCount {
		err = fmt.Errorf("%s: decoding %s has %d predictions for %d items; delete it to decode again", runDir.Dir, decodingID, len(predictions), itemCount)
	}
	return predictions, err
}

// scoreEval scores the stored predictions, so it needs no model. hasSketches says that the job
// renders its spans.
func scoreEval(runDir *rundir.Writer, e plan.Eval, hasSketches bool) error {
	predictions, responses, err := readResponses(&runDir.Reader, e, e.DecodingID, hasSketches)
	if err != nil {
		return err
	}
	result, err := score.Score(e.Settings.Rule, e.Settings.Extractor, responses)
	if err != nil {
		return err
	}
	scores := make([]rundir.ItemScore, len(predictions))
	for i, s := range result.Items {
		scores[i] = rundir.ItemScore{
			ID: predictions[i].ID, Answer: s.Answer, Score: s.Score, Unparsed: s.Unparsed, Truncated: predictions[i].Truncated, Visual: s.Visual,
		}
	}
	var changed *tables.ChangedItems
	if e.Intervention != nil {
		if changed, err = scoreAffectedItems(&runDir.Reader, e, responses, hasSketches); err != nil {
			return err
		}
	}
	return runDir.WriteScores(e.ScoringID, scores, convertMetrics(result.Metrics), changed)
}

// readResponses returns a decoding's predictions for the items of e, as stored and as the
// scorer takes them.
func readResponses(runDir *rundir.Reader, e plan.Eval, decodingID string, hasSketches bool) ([]rundir.Prediction, []score.Response, error) {
	predictions, err := readPredictions(runDir, decodingID, e.Items.Len())
	if err != nil {
		return nil, nil, err
	}
	responses := make([]score.Response, len(predictions))
	for i, p := range predictions {
		item, err := e.Items.At(i)
		if err != nil {
			return nil, nil, err
		}
		responses[i] = score.Response{Reference: item.Reference, Text: p.Text, Truncated: p.Truncated}
		if hasSketches && len(item.Images) > 0 && p.Error == "" {
			responses[i].Drawing = collectSketches(runDir, item, p)
		}
	}
	return predictions, responses, nil
}

// collectSketches returns a prediction's stored sketches, with the images to score them against.
func collectSketches(runDir *rundir.Reader, item dataset.Item, p rundir.Prediction) *score.Drawing {
	drawing := &score.Drawing{Input: item.Images[0]}
	if count := len(item.Sketches); count > 0 {
		drawing.Target = item.Sketches[count-1]
	}
	for _, span := range p.Spans {
		if span.Sketch != "" {
			drawing.Sketches = append(drawing.Sketches, runDir.SketchSource(span))
		}
	}
	return drawing
}

func convertMetrics(scored []score.Metric) []tables.Metric {
	metrics := make([]tables.Metric, len(scored))
	for i, m := range scored {
		metrics[i] = tables.Metric{Name: m.Name, Value: m.Value, Max: m.Max, N: m.N, Headline: m.Headline, Influence: m.Influence}
	}
	return metrics
}

// scoreAffectedItems scores the items that e's intervention affects, with it and without.
func scoreAffectedItems(runDir *rundir.Reader, e plan.Eval, intervened []score.Response, hasSketches bool) (*tables.ChangedItems, error) {
	predictions, baseline, err := readResponses(runDir, e, e.BaselineID, hasSketches)
	if err != nil {
		return nil, err
	}
	isAffected := e.Intervention.NewSelector(predictions)
	affected := make([]bool, len(predictions))
	for i := range affected {
		item, err := e.Items.At(i)
		if err != nil {
			return nil, err
		}
		affected[i] = isAffected(i, item)
	}
	return scoreSubset(e.Settings.Rule, e.Settings.Extractor, affected, intervened, baseline)
}

// scoreSubset scores both lists of responses on the affected items. It includes the rest of an
// affected item's group, because some rules score a group as a whole.
func scoreSubset(rule, extractor string, affected []bool, intervened, baseline []score.Response) (*tables.ChangedItems, error) {
	changed := &tables.ChangedItems{}
	affectedGroups := map[string]bool{}
	for i, response := range baseline {
		if affected[i] {
			changed.Count++
			affectedGroups[response.Reference.Group] = response.Reference.Group != ""
		}
	}
	if changed.Count == 0 {
		return changed, nil
	}
	var intervenedSubset, baselineSubset []score.Response
	seenGroups := map[string]bool{}
	for i, response := range baseline {
		group := response.Reference.Group
		if !affected[i] && !affectedGroups[group] {
			continue
		}
		if group == "" || !seenGroups[group] {
			changed.Clusters = append(changed.Clusters, i)
			seenGroups[group] = true
		}
		intervenedSubset = append(intervenedSubset, intervened[i])
		baselineSubset = append(baselineSubset, response)
	}
	result, err := score.Score(rule, extractor, intervenedSubset)
	if err != nil {
		return nil, err
	}
	reference, err := score.Score(rule, extractor, baselineSubset)
	changed.Metrics = convertMetrics(result.Metrics)
	changed.Reference = convertMetrics(reference.Metrics)
	return changed, err
}

package mazeplanning

import (
	"errors"
	"slices"

	"sketchlab/internal/score"
	"sketchlab/internal/score/extract"
)

// The names of the task's scoring rules.
const (
	Rule        = "mazeplanning"         // success and progress of a plan, and the accuracy of its sketches
	LenientRule = "mazeplanning-lenient" // the same, but actions after the goal are ignored
)

// newRule returns a rule that ignores the extractor, as VLMEvalKit has no such task to match.
func newRule(isSuccess func(predicted, expected []string) bool) score.Rule {
	return score.Rule{
		Validate: validateReference,
		ScoreResponse: func(_ extract.Extractor, response score.Response) (string, float64) {
			predicted := parseActions(response.Text)
			return joinActions(predicted), score.ToIndicator(isSuccess(predicted, splitActions(response.Reference.Answers[0])))
		},
		ScoreDrawing:   scoreDrawing,
		ComputeMetrics: computeMetrics,
	}
}

func validateReference(reference score.Reference) error {
	if len(reference.Answers) != 1 || len(splitActions(reference.Answers[0])) == 0 {
		return errors.New("the answer must be one text, with commas between its actions")
	}
	return nil
}

// computeProgress returns the length of the common prefix, as a fraction of expected.
func computeProgress(predicted, expected []string) float64 {
	length := 0
	for length < min(len(predicted), len(expected)) && predicted[length] == expected[length] {
		length++
	}
	return float64(length) / float64(len(expected))
}

func reachesGoal(predicted, expected []string) bool { return computeProgress(predicted, expected) == 1 }

// computeMetrics returns each metric over all items, and then for each maze size.
func computeMetrics(items score.Items) []score.Metric {
	var overall, bySize []score.Metric
	addRatio := func(name string, getTerms func(score.Item) (numerator, denominator float64)) {
		statistic := func(subset score.Items) score.Estimate { return subset.EstimateRatio(getTerms) }
		overall = append(overall, statistic(items).ToHeadlineMetric(name))
		bySize = append(bySize, items.ComputeBreakdown(name, statistic)...)
	}
	addRatio("success_rate", func(item score.Item) (float64, float64) { return item.Result.Score, 1 })
	addRatio("progress_rate", func(item score.Item) (float64, float64) {
		return computeProgress(splitActions(item.Result.Answer), splitActions(item.Reference.Answers[0])), 1
	})
	if slices.ContainsFunc(items, func(item score.Item) bool { return item.Result.Visual == nil }) {
		return append(overall, bySize...)
	}
	getVisual := func(item score.Item) visualScore { return item.Result.Visual.(visualScore) }
	if !slices.ContainsFunc(items, func(item score.Item) bool { return getVisual(item).IsSolved == nil }) {
		addRatio("visual_success_rate", func(item score.Item) (float64, float64) { return score.ToIndicator(*getVisual(item).IsSolved), 1 })
	}
	// A response without a sketch counts as one inconsistent sketch.
	addRatio("layout_consistency", func(item score.Item) (float64, float64) {
		return float64(getVisual(item).ConsistentCount), float64(max(getVisual(item).SketchCount, 1))
	})
	return append(overall, bySize...)
}

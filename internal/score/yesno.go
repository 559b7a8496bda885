package score

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sketchlab/internal/score/extract"
)

// The rules for yes/no questions.
const (
	YesNo = "yes-no" // accuracy
	MME   = "mme"    // accuracy plus paired accuracy, summed over categories
	POPE  = "pope"   // F1 of the answer Yes
)

var (
	yesNoRule = Rule{Validate: ValidateYesNo, ScoreResponse: scoreYesNo, ComputeMetrics: ComputeAccuracyMetrics}
	mmeRule   = Rule{Validate: ValidateYesNo, ScoreResponse: scoreYesNo, ComputeMetrics: computeMMEMetrics, AssignGroup: groupMMEPairs, Paired: true}
	popeRule  = Rule{Validate: ValidateYesNo, ScoreResponse: scoreYesNo, ComputeMetrics: computePOPEMetrics, AssignGroup: groupByImages}
)

// ValidateYesNo requires a single answer that is Yes or No, in any case.
func ValidateYesNo(reference Reference) error {
	answers := reference.Answers
	if len(answers) != 1 || !strings.EqualFold(answers[0], extract.Yes) && !strings.EqualFold(answers[0], extract.No) {
		return fmt.Errorf("the answer %q is neither Yes nor No", strings.Join(answers, ", "))
	}
	return nil
}

func scoreYesNo(extractor extract.Extractor, response Response) (string, float64) {
	answer := extractor.ReadYesNo(response.Text)
	return answer, ToIndicator(strings.EqualFold(answer, response.Reference.Answers[0]))
}

// MME's categories.
var (
	mmeReasoning  = []string{"code_reasoning", "commonsense_reasoning", "numerical_calculation", "text_translation"}
	mmePerception = []string{"OCR", "artwork", "celebrity", "color", "count", "existence", "landmark", "position", "posters", "scene"}
)

// IsMMECategory reports whether category is one of MME's fourteen.
func IsMMECategory(category string) bool {
	return slices.Contains(mmeReasoning, category) || slices.Contains(mmePerception, category)
}

func groupMMEPairs(reference *Reference, row Row) error {
	reference.Group = cmp.Or(reference.Group, reference.Category+"/"+cmp.Or(row.ImagePath, row.hashImages("")))
	return nil
}

func computeMMEMetrics(items Items) []Metric {
	sections := items.partitionBy(func(item Item) string {
		if slices.Contains(mmeReasoning, item.Reference.Category) {
			return "reasoning"
		}
		return "perception"
	})
	metrics := []Metric{estimateMMEScore(items).ToHeadlineMetric("score")}
	for _, section := range sections {
		metrics = append(metrics, estimateMMEScore(section.items).ToHeadlineMetric(section.label))
	}
	return append(metrics, items.ComputeBreakdown("score", estimateMMEScore)...)
}

func estimateMMEScore(items Items) (sum Estimate) {
	for _, category := range items.partitionBy(func(item Item) string { return item.Reference.Category }) {
		sum.addWeighted(1, category.items.estimateAccuracy())
		sum.addWeighted(1, category.items.mergeClusters().estimateAccuracy())
	}
	sum.count = len(items)
	return sum
}

func computePOPEMetrics(items Items) []Metric {
	// An item counts once for each of its categories, in the overall metrics too.
	var expanded Items
	for _, item := range items {
		for category := range strings.SplitSeq(item.Reference.Category, ",") {
			item.Reference.Category = strings.TrimSpace(category)
			expanded = append(expanded, item)
		}
	}
	predicted := func(item Item) float64 { return ToIndicator(item.Result.Answer == extract.Yes) }
	positive := func(item Item) float64 { return ToIndicator(strings.EqualFold(item.Reference.Answers[0], extract.Yes)) }
	estimateF1 := func(items Items) Estimate {
		return items.EstimateRatio(func(item Item) (float64, float64) {
			return 2 * predicted(item) * positive(item), predicted(item) + positive(item)
		})
	}
	precision := expanded.EstimateRatio(func(item Item) (float64, float64) { return predicted(item) * positive(item), predicted(item) })
	recall := expanded.EstimateRatio(func(item Item) (float64, float64) { return predicted(item) * positive(item), positive(item) })

	metrics := expanded.computeWithBreakdown("f1", estimateF1)
	for i := range metrics {
		metrics[i].Headline = true
	}
	return slices.Insert(metrics, 1, expanded.estimateAccuracy().toMetric("accuracy"), precision.toMetric("precision"), recall.toMetric("recall"))
}

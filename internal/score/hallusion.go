package score

import (
	"fmt"
	"regexp"
	"strings"
)

// Hallusion is HallusionBench's accuracies over items, figures and questions, and their mean.
const Hallusion = "hallusion"

var hallusionRule = Rule{Validate: ValidateYesNo, ScoreResponse: scoreYesNo, ComputeMetrics: computeHallusionMetrics, AssignGroup: groupHallusionSets}

// hallusionID captures the set, and the figure and question within it.
var hallusionID = regexp.MustCompile(`^V[DS]_[^_]+_[^_]+_(\d+)_(\d+_\d+)$`)

// IsHallusionID reports whether id has the form of HallusionBench's indices.
func IsHallusionID(id string) bool { return hallusionID.MatchString(id) }

// groupHallusionSets sets Group to the item's set, and Cycle to "FIGURE_QUESTION" within that set.
func groupHallusionSets(reference *Reference, row Row) error {
	match := hallusionID.FindStringSubmatch(row.ID)
	if match == nil {
		return fmt.Errorf("the rule %q needs an index such as VD_illusion_1_0_0_0, not %q", Hallusion, row.ID)
	}
	reference.Group = reference.Subcategory + "_" + match[1]
	reference.Cycle = match[2]
	return nil
}

func computeHallusionMetrics(items Items) []Metric {
	estimateMean := func(items Items) (mean Estimate) {
		for _, accuracy := range estimateHallusionAccuracies(items) {
			mean.addWeighted(1.0/3, accuracy)
		}
		mean.max = 100
		mean.count = len(items)
		return mean
	}
	metrics := []Metric{estimateMean(items).ToHeadlineMetric("score")}
	for i, accuracy := range estimateHallusionAccuracies(items) {
		metrics = append(metrics, accuracy.ToHeadlineMetric([]string{"aAcc", "fAcc", "qAcc"}[i]))
	}
	return append(metrics, items.ComputeBreakdown("score", estimateMean)...)
}

// estimateHallusionAccuracies returns the accuracy over items, over figures with
// every question correct, and over questions that are correct for every figure.
func estimateHallusionAccuracies(items Items) []Estimate {
	accuracies := []Estimate{items.estimateAccuracy()}
	for field := range 2 {
		units := items.partitionBy(func(item Item) string {
			figure, question, _ := strings.Cut(item.Reference.Cycle, "_")
			return item.Reference.Group + "/" + []string{figure, question}[field]
		})
		var merged Items
		for _, unit := range units {
			merged = append(merged, unit.items.mergeClusters()...)
		}
		accuracies = append(accuracies, merged.estimateAccuracy())
	}
	return accuracies
}

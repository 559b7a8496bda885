package score

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/score/extract"
)

// The multiple-choice rules.
const (
	Choice    = "choice"        // accuracy; an item without options is scored as by Exact
	MMVP      = "mmvp"          // accuracy, and the fraction of pairs with both items correct
	Circular  = "circular"      // the fraction of questions that are correct in every rotation
	HRBench   = "hrbench"       // the mean over rotations of their accuracy
	RealWorld = "mme-realworld" // accuracy overall, in perception and in reasoning
)

var (
	choiceRule = Rule{Validate: validateChoice, ScoreResponse: scoreChoice, ComputeMetrics: ComputeAccuracyMetrics, Prompt: ChoicePrompt}
	mmvpRule   = Rule{
		Validate: validateChoice, ScoreResponse: scoreChoice, ComputeMetrics: computePairedMetrics,
		Prompt: ChoicePrompt, AssignGroup: groupConsecutivePairs, Paired: true,
	}
	circularRule = Rule{
		Validate: validateChoice, ScoreResponse: scoreChoice, ComputeMetrics: computeCircularMetrics,
		Prompt: ChoicePrompt, AssignGroup: groupRotations,
	}
	hrBenchRule = Rule{
		Validate: validateChoice, ScoreResponse: scoreChoice, ComputeMetrics: computeCycleMetrics,
		Prompt: ChoicePrompt, AssignGroup: groupByImagesAndQuestion,
	}
	realWorldRule = Rule{Validate: validateChoice, ScoreResponse: scoreRealWorld, ComputeMetrics: computeRealWorldMetrics, Prompt: RealWorldPrompt}
)

// validateChoice accepts the letter of a blank option, which published files have.
func validateChoice(reference Reference) error {
	if len(reference.Options) > 0 {
		for _, answer := range reference.Answers {
			if len(answer) != 1 || answer[0] < 'A' || answer[0] > 'Z' {
				return fmt.Errorf("the answer %q is not the letter of an option", answer)
			}
		}
	}
	return ValidateText(reference)
}

func scoreChoice(extractor extract.Extractor, response Response) (string, float64) {
	if len(response.Reference.Options) == 0 {
		return MatchExact(extractor, response)
	}
	letter := extractor.ReadChoice(response.Text, response.Reference.Options)
	return letter, ToIndicator(slices.Contains(response.Reference.Answers, letter))
}

func groupConsecutivePairs(reference *Reference, row Row) error {
	reference.Group = cmp.Or(reference.Group, strconv.Itoa(row.Index/2))
	return nil
}

func computePairedMetrics(items Items) []Metric {
	return slices.Insert(ComputeAccuracyMetrics(items), 1, items.mergeClusters().estimateAccuracy().ToHeadlineMetric("paired"))
}

// RotationStride is the difference between the IDs of a question's rotations under [Circular].
const RotationStride = 1_000_000

func groupRotations(reference *Reference, row Row) error {
	if reference.Group != "" {
		return nil
	}
	index, err := strconv.Atoi(row.ID)
	if err != nil {
		return fmt.Errorf("the rule %q needs a group or an integer as the index, not %q", Circular, row.ID)
	}
	reference.Group = strconv.Itoa(index % RotationStride)
	return nil
}

func computeCircularMetrics(items Items) []Metric {
	return ComputeAccuracyMetrics(items.mergeClusters())
}

func groupByImagesAndQuestion(reference *Reference, row Row) error {
	reference.Group = cmp.Or(reference.Group, row.hashImages(row.Question))
	return nil
}

func computeCycleMetrics(items Items) []Metric {
	return items.computeWithBreakdown("accuracy", func(items Items) (mean Estimate) {
		cycles := items.partitionBy(func(item Item) string { return item.Reference.Cycle })
		for _, cycle := range cycles {
			mean.addWeighted(1/float64(len(cycles)), cycle.items.estimateAccuracy())
		}
		mean.max = 100 // without the rounding error of the sum
		return mean
	})
}

func scoreRealWorld(extractor extract.Extractor, response Response) (string, float64) {
	extractor.ReadChoice = extractor.ReadRealWorldChoice
	return scoreChoice(extractor, response)
}

// computeRealWorldMetrics expects categories such as "Perception/Monitoring".
func computeRealWorldMetrics(items Items) []Metric {
	tasks := items.partitionBy(func(item Item) string {
		task, _, _ := strings.Cut(item.Reference.Category, "/")
		return strings.ToLower(task)
	})
	var taskMetrics []Metric
	for _, task := range tasks {
		if task.label != "" {
			taskMetrics = append(taskMetrics, task.items.estimateAccuracy().ToHeadlineMetric(task.label))
		}
	}
	return slices.Insert(ComputeAccuracyMetrics(items), 1, taskMetrics...)
}

package score

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/score/extract"
)

// The free-text rules, which follow VLMEvalKit's vqa_eval.py and image_vqa.py.
const (
	ShortAnswer = "short-answer" // accuracy of a word or phrase, ignoring case
	Relaxed     = "relaxed"      // ChartQA's accuracy, with a tolerance of 5% on numbers
	ANLS        = "anls"         // average normalized Levenshtein similarity
	OCRBench    = "ocrbench"     // the fraction of responses that contain a reference
)

var (
	shortAnswerRule = newBestMatchRule("accuracy", compareIgnoringCase)
	relaxedRule     = newBestMatchRule("relaxed_accuracy", compareRelaxed)
	anlsRule        = newBestMatchRule("anls", compareANLS)
	ocrBenchRule    = Rule{Validate: ValidateText, ScoreResponse: scoreOCRBench, ComputeMetrics: ComputeAccuracyMetrics}
)

const (
	maxRelativeError = 0.05 // of ChartQA's relaxed accuracy
	minSimilarity    = 0.5  // of ANLS; a lower similarity scores 0

	// formulaCategory is the OCRBench category in which case matters and spaces do not.
	formulaCategory = "Handwritten Mathematical Expression Recognition"
)

// newBestMatchRule returns a rule that keeps the highest score over the references,
// for the whole response and for the answer that its sentence states.
func newBestMatchRule(metricName string, compare func(answer, reference string) float64) Rule {
	scoreResponse := func(extractor extract.Extractor, response Response) (answer string, best float64) {
		candidates := []string{extractor.ReadText(response.Text)}
		// A bare number is compared as written, since "25%" is not 25 to these metrics.
		if _, err := parseNumber(candidates[0]); err != nil {
			candidates = append(candidates, extractor.ReadShortAnswer(response.Text, response.Reference.Answers))
		}
		for _, candidate := range candidates {
			for _, reference := range response.Reference.Answers {
				if score := compare(candidate, reference); candidate != "" && score >= best {
					answer, best = candidate, score
				}
			}
		}
		return answer, best
	}
	return Rule{
		Validate: ValidateText, ScoreResponse: scoreResponse, Prompt: ShortAnswerPrompt, AssignGroup: groupByImages,
		ComputeMetrics: func(items Items) []Metric { return items.computeWithBreakdown(metricName, Items.estimateAccuracy) },
	}
}

func compareIgnoringCase(answer, reference string) float64 {
	return ToIndicator(strings.EqualFold(answer, strings.TrimSpace(reference)))
}

// compareRelaxed accepts a number within maxRelativeError of a non-zero reference.
// Anything else is compared as text.
func compareRelaxed(answer, reference string) float64 {
	actual, answerErr := parseNumber(answer)
	expected, referenceErr := parseNumber(reference)
	if answerErr != nil || referenceErr != nil || expected == 0 {
		return compareIgnoringCase(answer, reference)
	}
	return ToIndicator(math.Abs(actual-expected)/math.Abs(expected) <= maxRelativeError)
}

// parseNumber reads a decimal number. "25%" is 0.25.
func parseNumber(text string) (float64, error) {
	digits, isPercentage := strings.CutSuffix(text, "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercentage {
		number /= 100
	}
	return number, err
}

// compareANLS returns 1 - edit distance / longer length, ignoring case and spacing.
func compareANLS(answer, reference string) float64 {
	normalize := func(text string) []rune { return []rune(strings.Join(strings.Fields(strings.ToLower(text)), " ")) }
	a, b := normalize(answer), normalize(reference)
	similarity := 1 - float64(computeEditDistance(a, b))/float64(max(len(a), len(b), 1))
	if similarity < minSimilarity {
		return 0
	}
	return similarity
}

// computeEditDistance returns the Levenshtein distance of a and b.
func computeEditDistance(a, b []rune) int {
	previous, current := make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range a {
		current[0] = i + 1
		for j := range b {
			substitution := previous[j]
			if a[i] != b[j] {
				substitution++
			}
			current[j+1] = min(substitution, previous[j+1]+1, current[j]+1)
		}
		previous, current = current, previous
	}
	return previous[len(b)]
}

// scoreOCRBench accepts a response that contains a reference.
func scoreOCRBench(extractor extract.Extractor, response Response) (string, float64) {
	normalize := func(text string) string {
		text = strings.ReplaceAll(strings.TrimSpace(text), "\n", " ")
		if response.Reference.Category == formulaCategory {
			return strings.ReplaceAll(text, " ", "")
		}
		return strings.ToLower(text)
	}
	answer := extractor.ReadText(response.Text)
	found := slices.ContainsFunc(response.Reference.Answers, func(reference string) bool {
		return reference != "" && strings.Contains(normalize(answer), normalize(reference))
	})
	return answer, ToIndicator(found)
}

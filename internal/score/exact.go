package score

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"sketchlab/internal/score/extract"
)

// Exact is the accuracy of free text, ignoring case, spacing and a final period.
const Exact = "exact"

var exactRule = Rule{Validate: ValidateText, ScoreResponse: MatchExact, ComputeMetrics: ComputeAccuracyMetrics, LiteralAnswers: true}

// ValidateText requires an answer that is not blank.
func ValidateText(reference Reference) error {
	if !slices.ContainsFunc(reference.Answers, func(answer string) bool { return strings.TrimSpace(answer) != "" }) {
		return errors.New("the answer is empty")
	}
	return nil
}

// integerAsFloat matches 12.0, which is how pandas and spreadsheets often save 12.
var integerAsFloat = regexp.MustCompile(`^(-?\d+)\.0+$`)

// MatchExact is the [Rule.ScoreResponse] of [Exact].
func MatchExact(extractor extract.Extractor, response Response) (string, float64) {
	answer := extractor.ReadShortAnswer(response.Text, response.Reference.Answers)
	isCorrect := slices.ContainsFunc(response.Reference.Answers, func(expected string) bool {
		return extract.IsSameText(integerAsFloat.ReplaceAllString(expected, "$1"), integerAsFloat.ReplaceAllString(answer, "$1"))
	})
	return answer, ToIndicator(isCorrect && answer != "")
}

package benchmark

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/score"
)

// Reference answers are part of the items' fingerprint, so they are not unwrapped by the
// response extractor, which may change between versions.
var (
	innermostAnswerTag = regexp.MustCompile(`(?is)^.*<answer>(.*?)</answer>`)
	anyAnswerTag       = regexp.MustCompile(`(?i)</?answer>`)
	twoAnswerSpans     = regexp.MustCompile(`(?is)</answer>.*<answer>`)
	boxedAnswer        = regexp.MustCompile(`\\boxed\{(?:\\text\{([^{}]*)\}|((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*))\}`)
)

// SetAnswers stores the reference answers without their wrappers.
func (e *Entry) SetAnswers(answers []string) error {
	for _, answer := range answers {
		unwrapped, err := unwrapReference(answer)
		if err != nil {
			return err
		}
		e.Reference.Answers = append(e.Reference.Answers, unwrapped)
	}
	return nil
}

// unwrapReference narrows a reference answer to the contents of <answer> and \boxed{},
// as the extractor narrows a response.
func unwrapReference(answer string) (string, error) {
	if anyAnswerTag.MatchString(answer) {
		m := innermostAnswerTag.FindStringSubmatch(answer)
		if m == nil || twoAnswerSpans.MatchString(answer) {
			return "", fmt.Errorf("the answer %.80q must have exactly one <answer>...</answer> span, or no tags", answer)
		}
		answer = strings.TrimSpace(m[1])
	}
	switch boxes := boxedAnswer.FindAllStringSubmatch(answer, 2); len(boxes) {
	case 0:
		return answer, nil
	case 1:
		return strings.TrimSpace(boxes[0][1] + boxes[0][2]), nil
	}
	return "", fmt.Errorf(`the answer %.80q has more than one \boxed{}`, answer)
}

// resolveOptionLetters replaces each answer, such as "b", "red", "(B)" or "B. red",
// by the letter of its option. That option may be blank.
func (e Entry) resolveOptionLetters() error {
	optionCount := max(e.OptionColumnCount, len(e.Reference.Options))
	for i, answer := range e.Reference.Answers {
		letter := findOptionLetter(answer, e.Reference.Options)
		label, text := CutOptionLabel(letter)
		if label != "" && (text == "" || findOptionLetter(text, e.Reference.Options) == label) {
			letter = label
		}
		if len(letter) != 1 || letter < "A" || letter >= score.FormatOptionLetter(optionCount) {
			return fmt.Errorf("the answer %q is not the letter of an option, nor the text of exactly one", answer)
		}
		e.Reference.Answers[i] = letter
	}
	return nil
}

// checkAlternatives rejects a list of answers that looks like one compound value:
// a box, a point, a sequence or a multiple selection. A response that gave any one
// member would score. isRuleExplicit reports that the rule was not inferred.
func (e Entry) checkAlternatives(rule string, isRuleExplicit bool) error {
	answers := e.Reference.Answers
	distinctCount := len(slices.Compact(slices.Sorted(slices.Values(answers))))
	if distinctCount < 2 || rule == score.VQA {
		return nil
	}
	values := map[float64]bool{}
	allNumeric := true
	for _, answer := range answers {
		value, err := strconv.ParseFloat(answer, 64)
		values[value] = true
		allNumeric = allNumeric && err == nil
	}
	allNumeric = allNumeric && len(values) > 1

	var problem string
	switch {
	case allNumeric && e.HasNumberList:
		problem = "is a list of numbers, such as a box or a point, which no rule scores; write alternatives as strings"
	case isRuleExplicit || rule != score.Exact && rule != score.Choice:
		return nil
	case len(e.Reference.Options) > 0:
		problem = `is a list of several options; set rule = "choice" if any one of them is correct`
	case allNumeric && len(answers) > 2:
		problem = `is a list of numbers, such as a box; set rule = "exact" if any one of them is correct`
	case distinctCount < len(answers):
		problem = `is a list with repeated members; set rule = "vqa" if they are annotators' answers, or "exact" if any one is correct`
	default:
		return nil
	}
	return fmt.Errorf("the answer %.200s %s, or one string to match the whole value", fmt.Sprint(answers), problem)
}

// findOptionLetter returns the upper-case letter of the option that answer identifies by its letter,
// in any case, or by its text. If there is not exactly one, it returns answer.
func findOptionLetter(answer string, options []string) string {
	var letters, texts []string
	for i, option := range options {
		if letter := score.FormatOptionLetter(i); option != "" && strings.EqualFold(answer, letter) {
			letters = append(letters, letter)
		} else if option != "" && strings.EqualFold(answer, strings.TrimSpace(option)) {
			texts = append(texts, letter)
		}
	}
	switch {
	case len(letters) == 1 && (answer == letters[0] || len(texts) == 0):
		return letters[0]
	case len(letters) == 0 && len(texts) == 1:
		return texts[0]
	}
	return answer
}

// optionLabel matches "(A) ", "A. ", "A) " and "A: ", or the label alone.
var optionLabel = regexp.MustCompile(`^(?:\(([A-Za-z])\)\s*|([A-Za-z])[.):](?:\s+|$))`)

// CutOptionLabel splits "(B) red" into "B" and "red". letter is "" if there is no label.
func CutOptionLabel(text string) (letter, rest string) {
	m := optionLabel.FindStringSubmatch(text)
	if m == nil {
		return "", text
	}
	return strings.ToUpper(m[1] + m[2]), text[len(m[0]):]
}

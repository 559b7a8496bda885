package extract

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file follows VLMEvalKit at commit e8e78f0, including its false positives.

var (
	kitRefusals = []string{
		"Sorry, I can't help with images of people yet.",
		"I can't process this file.",
		"I'm sorry, but without the image provided",
		"Cannot determine the answer",
	}
	kitAnswerPrefixes = []string{
		"The best answer is", "The correct answer is", "The answer is", "The answer",
		"The best option is", "The correct option is", "Best answer:", "Best option:",
	}
	kitStatement = regexp.MustCompile(`(?i)answer\s+is\s+\**([ABCD])`)
	kitAnswerTag = regexp.MustCompile(`(?s)<answer>(.*?)</answer>`)
)

func readKitYesNo(response string) string {
	words := strings.Fields(StripPunctuation(strings.ToLower(response)))
	hasYes := slices.Contains(words, "yes")
	hasNo := slices.Contains(words, "no")
	switch {
	case hasYes == hasNo:
		return ""
	case hasYes:
		return Yes
	}
	return No
}

func readKitChoice(response string, options []string) string {
	if slices.ContainsFunc(kitRefusals, func(refusal string) bool { return strings.Contains(response, refusal) }) {
		return ""
	}

	words := strings.FieldsFunc(response, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(".()[],:;!*#{}", r)
	})
	var letters []string
	for i, option := range options {
		if option != "" && slices.Contains(words, FormatOptionLetter(i)) {
			letters = append(letters, FormatOptionLetter(i))
		}
	}
	if len(letters) == 1 && slices.Index(words, letters[0]) >= len(words)-4 {
		return letters[0]
	}
	if len(letters) == 0 && slices.Contains(words, "Z") { // VLMEvalKit's letter for "no answer"
		return ""
	}

	if m := kitStatement.FindStringSubmatch(response); m != nil && HasOption(options, strings.ToUpper(m[1])) {
		return strings.ToUpper(m[1])
	}
	return matchKitOptionText(strings.ToLower(response), options)
}

// matchKitOptionText returns the only option whose text occurs in a short response.
func matchKitOptionText(response string, options []string) string {
	if utf8.RuneCountInString(response) > 2*utf8.RuneCountInString(strings.Join(options, "")) {
		return ""
	}
	var letters []string
	for i, option := range options {
		if option != "" && strings.Contains(response, strings.ToLower(option)) {
			letters = append(letters, FormatOptionLetter(i))
		}
	}
	return findCommonAnswer(letters)
}

func readKitRealWorldChoice(response string, _ []string) string {
	if m := kitAnswerTag.FindStringSubmatch(response); m != nil {
		response = m[1]
	}
	response = strings.TrimSpace(response)
	for _, phrase := range kitAnswerPrefixes {
		response = strings.ReplaceAll(response, phrase, "")
	}
	if i := strings.IndexAny(response, "ABCDE"); i >= 0 {
		return response[i : i+1]
	}
	for i, label := range []string{"(a)", "(b)", "(c)", "(d)", "(e)"} {
		if strings.Contains(label, strings.ToLower(response)) {
			return FormatOptionLetter(i)
		}
	}
	return ""
}

var (
	commaBetweenDigits = regexp.MustCompile(`\d,\d`)
	period             = regexp.MustCompile(`(\.\d)|\.`)
)

// StripPunctuation follows the VQA challenge. It deletes a punctuation mark that is anywhere
// adjacent to a space, and every mark if text has a comma between digits. Other marks
// become spaces. A period is deleted unless a digit follows.
func StripPunctuation(text string) string {
	hasNumber := commaBetweenDigits.MatchString(text)
	stripped := text
	for _, r := range ";/[]\"{}()=+\\_-><@`,?!" {
		symbol := string(r)
		replacement := " "
		if hasNumber || strings.Contains(text, symbol+" ") || strings.Contains(text, " "+symbol) {
			replacement = ""
		}
		stripped = strings.ReplaceAll(stripped, symbol, replacement)
	}
	return period.ReplaceAllString(stripped, "$1")
}

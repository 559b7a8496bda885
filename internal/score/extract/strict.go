package extract

import (
	"regexp"
	"strings"
)

var (
	specialToken = regexp.MustCompile(`<\|[^|\s]+\|>`)
	latexText    = regexp.MustCompile(`\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}`)
	boxed        = regexp.MustCompile(`\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}`)
)

// unwrapAnswer returns the answer of a response: the text outside <think> blocks, narrowed
// to the contents of <answer> and \boxed{}. Several of those must agree.
func unwrapAnswer(response string) string {
	return readSpans(response, func(span string) string {
		span = latexText.ReplaceAllString(span, "$1")
		var contents []string
		for _, m := range boxed.FindAllStringSubmatch(span, -1) {
			contents = append(contents, m[1])
		}
		if contents != nil {
			span = findCommonAnswer(contents)
		}
		return strings.TrimSpace(span)
	})
}

// readSpans applies read to the contents of each <answer> tag of response, or
// to all of it if there is no tag, and returns the result if it is unanimous.
// <think> blocks and special tokens are removed first.
func readSpans(response string, read func(span string) string) string {
	response = removeThinkBlocks(response)
	if strings.Contains(response, "<|") {
		response = specialToken.ReplaceAllString(response, " ")
	}
	var answers []string
	for _, span := range findAnswerSpans(response) {
		if span = strings.TrimSpace(span); span != "" {
			answers = append(answers, read(span))
		}
	}
	return findCommonAnswer(answers)
}

// removeThinkBlocks removes <think> blocks. A chat template may open the first
// one, and truncation may leave the last one open.
func removeThinkBlocks(response string) string {
	var visible strings.Builder
	for response != "" {
		before, thought, _ := strings.Cut(response, "<think>")
		if _, after, found := strings.CutLast(before, "</think>"); found {
			visible.Reset()
			before = after
		}
		visible.WriteString(before)
		visible.WriteByte(' ')
		_, response, _ = strings.Cut(thought, "</think>")
	}
	return visible.String()
}

// findAnswerSpans returns the contents of the innermost <answer> tags, of which
// the last may be unclosed, or text itself if it has no opening tag.
func findAnswerSpans(text string) []string {
	parts := strings.Split(text, "<answer>")
	if len(parts) == 1 {
		span, _, _ := strings.Cut(text, "</answer>")
		return []string{span}
	}
	var spans []string
	for index, part := range parts[1:] {
		if span, _, isClosed := strings.Cut(part, "</answer>"); isClosed || index == len(parts)-2 {
			spans = append(spans, span)
		}
	}
	return spans
}

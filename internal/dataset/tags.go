package dataset

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"sketchlab/plugins"
)

var (
	thinkTag      = regexp.MustCompile(`(?i)</?think>`)
	answerTag     = regexp.MustCompile(`(?i)</?answer>`)
	answerElement = regexp.MustCompile(`(?is)<answer>(.*?)</answer>`)
	thinkPrefix   = regexp.MustCompile(`(?is)^(.*)</think>`)
)

// removeTags removes the <think> and <answer> tags from a sample, since a decoder writes
// its own. Reasoning that precedes the answer in its field becomes the last thought, and a
// copy of the answer in a thought is deleted.
func removeTags(steps []plugins.Step, answer string) ([]plugins.Step, string, error) {
	var reasoning string
	if strings.Contains(answer, "<") {
		if m := thinkPrefix.FindStringSubmatch(answer); m != nil {
			reasoning = m[1]
			answer = strings.TrimSpace(answer[len(m[0]):])
		}
		if m := answerElement.FindAllStringSubmatchIndex(answer, -1); len(m) == 1 {
			reasoning += " " + answer[:m[0][0]]
			answer = strings.TrimSpace(answer[m[0][2]:m[0][3]])
		}
		if answerTag.MatchString(answer) || thinkTag.MatchString(answer) {
			return nil, "", errors.New("the answer has unbalanced or repeated <answer> or <think> tags")
		}
	}
	var untagged []plugins.Step
	for _, step := range slices.Concat(steps, AppendThought(nil, reasoning)) {
		if !strings.Contains(step.Thought, "<") {
			untagged = append(untagged, step)
			continue
		}
		thought := answerTag.ReplaceAllString(answerElement.ReplaceAllString(step.Thought, ""), "")
		for _, part := range thinkTag.Split(thought, -1) {
			untagged = AppendThought(untagged, part)
		}
	}
	return untagged, answer, nil
}

package dataset

import (
	"strings"
	"testing"

	"sketchlab/internal/score"
)

func TestReferenceAnswersAreNormalized(t *testing.T) {
	const options = `, "options": ["red", "blue"]`
	for _, c := range []struct{ answer, rule, expected string }{
		{`"<answer> 7 </answer>"`, "", "7"},
		{`"<think>Count.</think>\n<answer><answer>7</answer></answer>"`, "", "7"},
		{`"So $\\boxed{\\frac{1}{2}}$."`, "", `\frac{1}{2}`},
		{`"<answer>\\boxed{\\text{blue}}</answer>"` + options, "", "B"},
		{`"(B)"` + options, "", "B"},
		{`"B. blue"` + options, "", "B"},
		{`["B", "blue"]` + options, "", "B|B"},
		{`["A", "B"]` + options, score.Choice, "A|B"},
		{`[2, "<answer>two</answer>"]`, "", "2|two"},
		{`[2, 2.0]`, "", "2|2.0"},
		{`["0.5", "50"]`, "", "0.5|50"},
		{`[2, 2, 3]`, score.VQA, "2|2|3"},
		{`"[10, 20, 30, 40]"`, "", "[10, 20, 30, 40]"},
		{`"NaN \" NaN", "hint": NaN, "metadata": {"range": [-Infinity, NaN]}`, "", `NaN " NaN`},
		{`Infinity`, "", "Infinity"},
	} {
		_, all := openItems(t, writeTSV(t, "a.jsonl", `{"question": "q", "answer": `+c.answer+`}`), BenchmarkOptions{Rule: c.rule})
		if actual := strings.Join(all[0].Reference.Answers, "|"); actual != c.expected || all[0].Question != "q" {
			t.Errorf("%s: got %q, expected %q", c.answer, actual, c.expected)
		}
	}
	for _, c := range []struct{ answer, rule, message string }{
		{`[10, 20, 30, 40]`, "", "a.jsonl:1: the answer [10 20 30 40] is a list of numbers"},
		{`[0.25, 0.5]`, score.Exact, "is a list of numbers"},
		{`["10", "20", "30", "40"]`, "", "is a list of numbers"},
		{`["up", "up", "left"]`, "", "is a list with repeated members"},
		{`["A", "B"]` + options, "", "is a list of several options"},
		{`"A. blue"` + options, "", "is not the letter of an option"},
		{`"<answer>7"`, "", "exactly one <answer>"},
		{`"<answer>7</answer> or <answer>8</answer>"`, "", "exactly one <answer>"},
		{`"\\boxed{7}, \\boxed{8}"`, "", `more than one \boxed{}`},
		{`NaN`, "", "the answer is empty"},
	} {
		_, err := OpenBenchmark(writeTSV(t, "a.jsonl", `{"question": "q", "answer": `+c.answer+`}`), BenchmarkOptions{Rule: c.rule})
		assertError(t, err, c.message)
	}
}

func TestTSVAnswerTagsAreRemoved(t *testing.T) {
	_, all := openItems(t, writeTSV(t, "a.tsv", "index|question|A|B|answer\n1|q|x|y|<answer>B</answer>\n"), BenchmarkOptions{})
	if actual := all[0].Reference.Answers; len(actual) != 1 || actual[0] != "B" {
		t.Errorf("got %q", actual)
	}
}

package model

import "testing"

func TestFormatQuestionSubstitutesOnce(t *testing.T) {
	for template, expected := range map[string]string{"": "Why {question}?", "Be brief.": "Why {question}?\nBe brief.", "Q: {question} A:": "Q: Why {question}? A:"} {
		if got := formatQuestion(template, "Why {question}?"); got != expected {
			t.Errorf("template %q: got %q, expected %q", template, got, expected)
		}
	}
}

func TestCompletesCueOnlyInLastToken(t *testing.T) {
	vocabulary := []string{"a", "</", "plan", ">", ">\n", "</plan>"}
	decode := func(ids []int32) (text string) {
		for _, id := range ids {
			text += vocabulary[id]
		}
		return text
	}
	for _, test := range []struct {
		tokens   []int32
		expected bool
	}{{[]int32{5}, true}, {[]int32{0, 1, 2, 3}, true}, {[]int32{1, 2, 4}, true}, {[]int32{1, 2}, false}, {[]int32{5, 0}, false}, {[]int32{5, 5}, true}} {
		if got := completesCue(test.tokens, []string{"</plan>"}, decode); got != test.expected {
			t.Errorf("%q: got %t, expected %t", decode(test.tokens), got, test.expected)
		}
	}
}

package score

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestFreeTextRulesScoreResponses(t *testing.T) {
	for _, c := range []struct {
		rule, references, response, category string
		expected                             float64
	}{
		{Relaxed, "200", "210", "", 1},
		{Relaxed, "200", "189.9", "", 0},
		{Relaxed, "100", "95.1", "", 1}, // relative to the reference, not to the response
		{Relaxed, "-40", "-41", "", 1},
		{Relaxed, "0.25", "25%", "", 1},
		{Relaxed, "25", "25%", "", 0},
		{Relaxed, "0", "0", "", 1},
		{Relaxed, "0", "0.001", "", 0},
		{Relaxed, "Spain", "SPAIN", "", 1},
		{ANLS, "kitten", "Sitting", "", 4.0 / 7},
		{ANLS, "invoice|new  york", "New Yorc", "", 7.0 / 8},
		{ANLS, "abcd", "abxy", "", 0.5},
		{ANLS, "abcde", "abxyz", "", 0},
		{ANLS, "café", "cafe", "", 0.75},
		{ANLS, "a", "", "", 0},
		{ShortAnswer, "cat|dog", " Dog ", "", 1},
		{ShortAnswer, "cat", "cats", "", 0},
		{OCRBench, "Exit", "It reads EXIT only", "", 1},
		{OCRBench, "no exit", "noexit", "", 0},
		{OCRBench, "x ^ { 2 }", "y = x^{2}", formulaCategory, 1},
		{OCRBench, "x ^ { 2 }", "X^{2}", formulaCategory, 0},
		{YesNo, "No", "No, it is blue.", "", 1},
	} {
		reference := Reference{Answers: strings.Split(c.references, "|"), Category: c.category}
		for _, extractor := range ListExtractors() {
			result, err := Score(c.rule, extractor, []Response{{Reference: reference, Text: c.response}})
			if err != nil {
				t.Fatal(err)
			}
			if actual := result.Metrics[0].Value; math.Abs(actual-100*c.expected) > 1e-9 {
				t.Errorf("%s, %s: %q against %q scores %g, expected %g", c.rule, extractor, c.response, c.references, actual, 100*c.expected)
			}
		}
	}
}

func TestRelaxedAccuracyReadsSentence(t *testing.T) {
	result := mustScore(t, Relaxed, []Response{{Reference: Reference{Answers: []string{"200"}}, Text: "The answer is 204."}})
	if actual := result.Items[0]; actual.Answer != "204" || actual.Score != 1 {
		t.Errorf("got %+v", actual)
	}
}

func TestHallusionComputesThreeAccuracies(t *testing.T) {
	// Set 1 has two figures and two questions, with one error. Set 2 has one figure.
	result := mustScore(t, Hallusion, parseResponses(
		"Yes yes 1 VD 0_0", "No no 1 VD 0_1", "No yes 1 VD 1_0", "Yes yes 1 VD 1_1", "Yes yes 2 VD 0_0", "No no 2 VD 0_1"))
	var actual []string
	for _, m := range result.Metrics {
		actual = append(actual, fmt.Sprintf("%s %.4g %d %d", m.Name, m.Value, m.N, len(m.Influence)))
	}
	const expected = "score 75 6 2; aAcc 83.33 6 2; fAcc 66.67 3 2; qAcc 75 4 2"
	if strings.Join(actual, "; ") != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestBlankOptionScoresZero(t *testing.T) {
	reference := Reference{Answers: []string{"C"}, Options: []string{"one", "two"}}
	if result := mustScore(t, Choice, []Response{{Reference: reference, Text: "C"}}); result.Items[0].Score != 0 || choiceRule.IsAnswerable(reference) {
		t.Errorf("got %+v", result.Items[0])
	}
}

func TestVQANormalizesAnswers(t *testing.T) {
	for answer, expected := range map[string]string{
		"The  Two\tdogs.": "2 dogs",
		"1,000-ish":       "1000ish",
		"coca-cola":       "coca cola",
		"3.50 a.m.":       "3.50 am",
		"dont, couldntve": "don't couldntve",
		"shed well":       "shed well",
	} {
		if got := normalizeVQA(answer); got != expected {
			t.Errorf("%q becomes %q, expected %q", answer, got, expected)
		}
	}
}

func TestVQAReadsSentencesOnlyWithStrict(t *testing.T) {
	response := Response{Reference: Reference{Answers: []string{"halt", "stop", "stop", "stop", "stop"}}, Text: `The sign says "STOP".`}
	for name, expected := range map[string]float64{Strict: 1, VLMEvalKit: 0} {
		if _, actual := scoreVQA(extractors[name], response); actual != expected {
			t.Errorf("extractor %s gives score %v, expected %v", name, actual, expected)
		}
	}
}

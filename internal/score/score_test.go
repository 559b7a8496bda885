package score

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/mutate"
	"sketchlab/internal/score/extract"
)

// parseResponses reads lines of "answer response group category cycle", where the last
// three may be absent. The answers A and B have options.
func parseResponses(lines ...string) (out []Response) {
	for _, line := range lines {
		f := append(strings.Fields(line), "", "", "")
		reference := Reference{Answers: strings.Split(f[0], "|"), Group: f[2], Category: f[3], Cycle: f[4]}
		if f[0] == "A" || f[0] == "B" {
			reference.Options = []string{"this", "that"}
		}
		out = append(out, Response{Reference: reference, Text: f[1]})
	}
	return out
}

func mustScore(t *testing.T, rule string, responses []Response) Result {
	t.Helper()
	r, err := Score(rule, "", responses)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRulesComputeMetrics(t *testing.T) {
	for _, c := range []struct {
		rule      string
		responses []Response
		expected  string // name value/max n clusters
	}{
		{Choice, parseResponses("A A 1 x", "A B 2 y", "B B 3 y", "cat Cat. 4 y"),
			"accuracy 75/100 4 4; accuracy/x 100/100 1 1; accuracy/y 66.67/100 3 3"},
		{Exact, parseResponses("cat|kitten KITTEN", "cat cats", "12.0 12", "1.10 1.1"), "accuracy 50/100 4 4"},
		{MMVP, parseResponses("A A 1", "B B 1", "A A 2", "B A 2"), "accuracy 75/100 4 2; paired 50/100 2 2"},
		{Circular, parseResponses("A A 1", "A A 2", "B B 1", "B A 2", "A A 3"), "accuracy 66.67/100 3 3"},
		{HRBench, parseResponses("A A 1 x 0", "B A 1 x 1", "A A 2 x 0"), "accuracy 50/100 3 2"},
		{RealWorld, parseResponses("A A 1 Perception/OCR", "A B 2 Perception/OCR", "A A 3 Reasoning/OCR"),
			"accuracy 66.67/100 3 3; perception 50/100 2 2; reasoning 100/100 1 1; " +
				"accuracy/Perception/OCR 50/100 2 2; accuracy/Reasoning/OCR 100/100 1 1"},
		// One, two, three and four of ten annotators agree: 0.3, 0.6, 0.9 and 1.
		{VQA, parseResponses("1|2|2|3|3|3|4|4|4|4 one", "1|2|2|3|3|3|4|4|4|4 2", "1|2|2|3|3|3|4|4|4|4 3.", "1|2|2|3|3|3|4|4|4|4 4"),
			"accuracy 70/100 4 4"},
		{MME, parseResponses("Yes yes 1 OCR", "No no 1 OCR", "Yes yes 2 OCR", "No yes 2 OCR", "Yes yes 3 code_reasoning", "No hm 3 code_reasoning"),
			"score 175/400 6 3; perception 125/200 4 2; reasoning 50/200 2 1; score/OCR 125/200 4 2; score/code_reasoning 50/200 2 1"},
		{POPE, parseResponses("Yes yes 1 popular,random", "No yes 1 popular", "Yes no 2 random", "Yes hm 2 random", "No hm 3 popular"),
			"f1 57.14/100 6 3; accuracy 33.33/100 6 3; precision 66.67/100 6 3; recall 50/100 6 3; f1/popular 66.67/100 3 2; f1/random 50/100 3 2"},
		{POPE, parseResponses("No no"), "f1 0/100 1 1; accuracy 100/100 1 1; precision 0/100 1 1; recall 0/100 1 1"},
	} {
		var got []string
		for _, m := range mustScore(t, c.rule, c.responses).Metrics {
			got = append(got, fmt.Sprintf("%s %.4g/%g %d %d", m.Name, m.Value, m.Max, m.N, len(m.Influence)))
		}
		if strings.Join(got, "; ") != c.expected {
			t.Errorf("%s: got %s, expected %s", c.rule, strings.Join(got, "; "), c.expected)
		}
	}
}

func TestUnparsedAndTruncatedAreCountedSeparately(t *testing.T) {
	all := parseResponses("A A", "A hm", "A <think>A", "A <answer>A</answer>", "A B")
	all[2].Truncated, all[3].Truncated = true, true
	r := mustScore(t, Choice, all)
	expected := []ItemScore{{"A", 1, false, nil}, {"", 0, true, nil}, {"", 0, false, nil}, {"A", 1, false, nil}, {"B", 0, false, nil}}
	if !slices.Equal(r.Items, expected) || r.Unparsed != 1 || r.Truncated != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestScoreRejectsInvalidInput(t *testing.T) {
	for _, c := range []struct {
		rule, extractor string
		responses       []Response
		expected        string
	}{
		{"best", "", parseResponses("A A"), `unknown scoring rule "best"; choose from anls, choice`},
		{Choice, "gpt", parseResponses("A A"), `unknown extractor "gpt"`},
		{Choice, "", nil, "no responses"},
		{Choice, "", []Response{{}}, "item 1: the answer is empty"},
		{POPE, "", parseResponses("Yes yes", "maybe no"), `item 2: the answer "maybe" is neither`},
		{VQA, "", parseResponses("cat cat"), "several annotators"},
	} {
		if _, err := Score(c.rule, c.extractor, c.responses); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("got %v, expected %q", err, c.expected)
		}
	}
}

// Leaving a cluster out changes a statistic by about minus its influence term, so
// the two must agree term by term.
func TestInfluenceMatchesJackknife(t *testing.T) {
	const clusters = 200
	for _, rule := range []string{Choice, MMVP, Circular, HRBench, MME, POPE} {
		r := rand.New(rand.NewPCG(1, 2))
		answers := []string{"A", "B"}
		categories := []string{"OCR", "code_reasoning"}
		if rule == MME || rule == POPE {
			answers = []string{extract.Yes, extract.No}
		}
		var all []Response
		for group := range clusters {
			size := 2
			skill := r.Float64()
			if rule != MME && rule != MMVP {
				size = 1 + r.IntN(4)
			}
			for i := range size {
				answer := r.IntN(2)
				response := answer
				if r.Float64() > 0.4+0.6*skill {
					response = 1 - answer
				}
				all = append(all, parseResponses(fmt.Sprint(answers[answer], " ", answers[response], " ", group, " ", categories[group%2], " ", i%2))...)
			}
		}

		result := mustScore(t, rule, all)
		var without [clusters][]Metric
		for group := range clusters {
			name := fmt.Sprint(group)
			without[group] = rules[rule].ComputeMetrics(slices.DeleteFunc(newItems(all, result.Items), func(item Item) bool { return item.Reference.Group == name }))
		}
		for i, m := range result.Metrics {
			var deltas []float64
			var sum, squares, squaredErrors float64
			for group := range clusters {
				if without[group][i].N != m.N { // the cluster is one of this metric's
					deltas = append(deltas, m.Value-without[group][i].Value)
				}
			}
			if len(deltas) != len(m.Influence) {
				t.Fatalf("%s, %s: %d terms for %d clusters", rule, m.Name, len(m.Influence), len(deltas))
			}
			for c, term := range m.Influence {
				sum += term
				squares += term * term
				squaredErrors += (term - deltas[c]) * (term - deltas[c])
			}
			if relative := math.Sqrt(squaredErrors / squares); math.Abs(sum) > 1e-9 || math.IsNaN(relative) || relative > 0.03 {
				t.Errorf("%s, %s: terms sum to %g and differ from the jackknife by %.3f", rule, m.Name, sum, relative)
			}
		}
	}
}

func TestRealWorldUsesItsOwnExtraction(t *testing.T) {
	options := []string{"1", "2", "3", "4", "5"}
	for _, c := range []struct{ response, strict, kit string }{
		{"The best answer is: (E) 5", "E", "E"},
		{"<answer>D</answer>", "D", "D"},
		{"c", "C", "C"},
		{"Answer: C", "C", "A"},
		{"Based on the image, D", "D", "B"},
		{"", "", "A"},
		{"no idea", "", ""},
	} {
		for name, expected := range map[string]string{Strict: c.strict, VLMEvalKit: c.kit} {
			if got, _ := scoreRealWorld(extractors[name], Response{Reference: Reference{Options: options}, Text: c.response}); got != expected {
				t.Errorf("%s reads %q as %q, expected %q", name, c.response, got, expected)
			}
		}
	}
}

func TestRegisterRuleAddsRuleOnce(t *testing.T) {
	const name = "always-correct"
	t.Cleanup(func() { delete(rules, name) })
	RegisterRule(name, Rule{
		Validate:       ValidateText,
		ScoreResponse:  func(extract.Extractor, Response) (string, float64) { return "any", 1 },
		ScoreDrawing:   func(drawing Drawing) (any, error) { return len(drawing.Sketches), nil },
		ComputeMetrics: ComputeAccuracyMetrics,
	})
	responses := parseResponses("cat dog", "cat bird")
	responses[0].Drawing = &Drawing{}
	result := mustScore(t, name, responses)
	if result.Metrics[0].Value != 100 || result.Items[0].Visual == nil || result.Items[1].Visual != nil {
		t.Errorf("got %+v, expected accuracy 100 and a visual score for item 0 only", result)
	}
	defer func() {
		if recover() == nil {
			t.Error("got no panic for a duplicate name")
		}
	}()
	RegisterRule(name, exactRule)
}

func FuzzMetricsStayInRange(f *testing.F) {
	for _, mutated := range mutate.Generate("<think>A</think> The answer is \\boxed{\\text{B}}.", 100) {
		f.Add(mutated, "red")
	}
	f.Add("Yes<answer>(b) 1,000</answer>", "1000")
	f.Fuzz(func(t *testing.T, text, option string) {
		for name, rule := range rules {
			for _, reference := range []Reference{{Answers: []string{"A"}, Options: []string{"a", option}}, {Answers: []string{extract.Yes}}} {
				for _, extractor := range ListExtractors() {
					result, err := Score(name, extractor, []Response{{Reference: reference, Text: text}})
					isInRange := err != nil || result.Metrics[0].Value >= 0 && result.Metrics[0].Value <= result.Metrics[0].Max
					if (err == nil) != (rule.Validate(reference) == nil) || !isInRange {
						t.Errorf("%s, %s: got %+v, %v", name, extractor, result, err)
					}
				}
			}
		}
	})
}

package all

import (
	"encoding/json/v2"
	"testing"

	"sketchlab/internal/mutate"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic"
)

// Fingerprints are hashed into IDs, so a change invalidates existing run directories.
func TestFingerprintsAreStable(t *testing.T) {
	for source, expected := range map[string]struct{ validation, test string }{
		"builtin:maze": {
			"maze 2 {Size:4 MinMoves:2 MaxMoves:8 Seed:1} 20",
			"06d48a34fd54af03432017491032cd5c59a87af6b54ecc83f88767a0cffb96fd",
		},
		"builtin:mazeplanning": {
			"mazeplanning 3 {sizes:[{rows:3 cols:4} {rows:3 cols:5} {rows:4 cols:4} {rows:4 cols:5} {rows:5 cols:5}] cell:64 maxMoves:36 seed:1} 20",
			"9f999e769ef357078da1b99f4cfdfe8c6957e4ede7f39e839694b52759cdfe9a",
		},
	} {
		task, _ := synthetic.Lookup(source)
		samples, err := task.GenerateSamples(nil, 20, true)
		if err != nil {
			t.Fatal(err)
		}
		items, err := task.GenerateItems(nil, 20)
		if err != nil {
			t.Fatal(err)
		}
		if samples.Fingerprint() != expected.validation || items.Fingerprint() != expected.test {
			t.Errorf("%s: got %q and %q, expected %q", source, samples.Fingerprint(), items.Fingerprint(), expected)
		}
	}
}

func TestVocabularyKeepsCheckpointKey(t *testing.T) {
	for source, expected := range map[string]string{"builtin:maze": `{}`, "builtin:mazeplanning": `{"planning":true}`} {
		data, err := json.Marshal(synthetic.SelectVocabulary(func(other string) bool { return other == source }))
		if err != nil || string(data) != expected {
			t.Errorf("%s: got %s, %v; expected %s", source, data, err, expected)
		}
	}
}

// FuzzScore covers the rules that the tasks register.
func FuzzScore(f *testing.F) {
	for _, mutated := range mutate.Generate("<think>A</think> The answer is \\boxed{\\text{B}}.", 100) {
		f.Add(mutated, "red")
	}
	f.Add("<actions>Yes</actions><answer>(b) 1,000</answer>", "1000")
	f.Fuzz(func(t *testing.T, text, option string) {
		for _, name := range score.ListRules() {
			rule, _ := score.LookUpRule(name)
			for _, reference := range []score.Reference{{Answers: []string{"A"}, Options: []string{"a", option}}, {Answers: []string{"Yes"}}} {
				for _, extractor := range score.ListExtractors() {
					result, err := score.Score(name, extractor, []score.Response{{Reference: reference, Text: text}})
					isInRange := err == nil && result.Metrics[0].Value >= 0 && result.Metrics[0].Value <= result.Metrics[0].Max
					if (err == nil) != (rule.Validate(reference) == nil) || err == nil && !isInRange {
						t.Errorf("%s, %s: got %+v, %v; expected a metric in range if and only if the reference is valid", name, extractor, result, err)
					}
				}
			}
		}
	})
}

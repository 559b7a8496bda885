package dataset

import (
	"fmt"
	"strings"
	"testing"

	"sketchlab/internal/score"
)

func TestContentChoosesRuleUnderAnyName(t *testing.T) {
	for _, c := range []struct{ kitName, rule, text string }{
		{"HRBench4K", score.HRBench, "index|question|A|B|answer|cycle_category|image\n1|q|a|b|A|0|@1\n2|q|b|a|B|1|1\n"},
		{"MMBench_DEV_EN", score.Circular, "index|question|A|B|answer\n1|q|a|b|A\n1000001|q|b|a|B\n"},
		{"CCBench", score.Circular, "index|g_index|question|A|B|answer\n1|7|q|a|b|A\n2|7|q|b|a|B\n"},
		{"MMVP", score.MMVP, "index|question|A|B|answer|image\n1|q|a|b|A|@1\n2|q|a|b|B|@2\n3|r|c|d|B|@3\n4|r|c|d|A|@4\n"},
		{"POPE", score.POPE, "index|question|answer|category|image\n1|q|Yes|popular,random|@1\n2|r|No|adversarial|1\n"},
		{"MME", score.MME, "index|question|answer|category|image\n1|Red? Please answer yes or no.|Yes|color|@1\n2|Blue? Please answer yes or no.|No|color|1\n"},
		{"HallusionBench", score.Hallusion, "index|question|answer\nVD_illusion_1_0_0_0|q|Yes\nVD_illusion_2_0_1_0|q|No\n"},
		{"TextVQA_VAL", score.VQA, "index|question|answer\n1|q|[" + strings.Repeat("'a', ", 9) + "'b']\n"},
		{"ChartQA_TEST", score.Relaxed, "index|question|answer|split\n1|q|3|test_human\n2|r|4|test_augmented\n"},
		{"OCRBench", score.OCRBench, "index|question|answer|category\n1|q|['a']|Handwriting Recognition\n2|r|['b']|Doc-oriented VQA\n"},
		{"MME-RealWorld-Lite", score.RealWorld, "index|question|multi-choice options|answer\n1|q|['(A) a', '(B) b']|B\n"},
		{"MMStar", score.Choice, "index|question|A|B|answer|image\n1|q|a|b|A|@1\n2|q|a|b|B|@2\n3|q|a|b|A|@3\n4|q|a|b|B|@4\n"},
		{"HallusionBench", score.YesNo, "index|question|answer|category\n1|q|Yes|color\n2|r|no|color\n"},
	} {
		expected, _ := openItems(t, writeTSV(t, "a.tsv", c.text), BenchmarkOptions{Rule: c.rule})
		for _, name := range []string{c.kitName, "mine", "circular_objects", "mmvp_like"} {
			actual, _ := openItems(t, writeTSV(t, name+".tsv", c.text), BenchmarkOptions{})
			if actual.Rule() != c.rule || actual.Fingerprint() != expected.Fingerprint() {
				t.Errorf("%s as %s.tsv: rule %q, expected %q and the same items", c.kitName, name, actual.Rule(), c.rule)
			}
		}
	}
}

func TestJSONLNameNeverChoosesRule(t *testing.T) {
	const text = `{"question": "q", "answer": "yes", "group": 1}` + "\n" + `{"question": "r", "answer": "no", "group": 1}`
	for name, warningCount := range map[string]int{"mine": 0, "circular": 0, "MMVP": 0, "MMVet": 0, "TextVQA_VAL": 0, "POPE": 1, "MME": 1} {
		items, _ := openItems(t, writeTSV(t, name+".jsonl", text), BenchmarkOptions{})
		if items.Rule() != score.YesNo || len(items.Warnings()) != warningCount {
			t.Errorf("%s.jsonl: rule %q, warnings %v", name, items.Rule(), items.Warnings())
		}
	}
}

func TestKitNameChoosesRuleWhereContentCannot(t *testing.T) {
	const text = "index|question|answer|image\n1|q|['a']|@1\n2|r|['b', 'c']|1\n"
	for name, rule := range map[string]string{
		"DocVQA_VAL": score.ANLS, "infovqa-val_local": score.ANLS, "OCRVQA_TESTCORE": score.ShortAnswer,
		"GQA_TestDev_Balanced": score.ShortAnswer, "ChartQA_TEST": score.Relaxed,
	} {
		items, all := openItems(t, writeTSV(t, name+".tsv", text), BenchmarkOptions{})
		if items.Rule() != rule || all[0].Prompt != "q\nAnswer the question using a single word or phrase." || fmt.Sprint(listGroups(all)) != "[[0 1]]" {
			t.Errorf("%s.tsv: rule %q, items %+v", name, items.Rule(), all)
		}
	}
	for name, message := range map[string]string{
		"mine":           `set rule = "anls", "short-answer" or "exact"`,
		"ChartQA_subset": `the name suggests the rule "relaxed", but the content only "exact"`,
		"MathVista_MINI": "with a judge model, which sketchlab lacks",
		"OCRBench_v2":    "with a metric of its own",
	} {
		path := writeTSV(t, name+".tsv", text)
		_, err := OpenBenchmark(path, BenchmarkOptions{})
		assertError(t, err, message)
		openItems(t, path, BenchmarkOptions{Rule: score.Exact})
	}
}

func TestHallusionIndexGivesSetFigureAndQuestion(t *testing.T) {
	_, all := openItems(t, writeTSV(t, "a.tsv", "index|question|answer|l2-category\nVS_chart_1_12_3_4|q|Yes|VS_chart\n"), BenchmarkOptions{})
	if reference := all[0].Reference; reference.Group != "VS_chart_12" || reference.Cycle != "3_4" {
		t.Errorf("got %+v", reference)
	}
}

package mazeplanning

import (
	"fmt"
	"maps"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/score"
)

func scoreResponses(t *testing.T, rule string, responses []score.Response) []score.Metric {
	t.Helper()
	result, err := score.Score(rule, "", responses)
	if err != nil {
		t.Fatal(err)
	}
	return result.Metrics
}

func mapValuesByName(metrics []score.Metric) map[string]float64 {
	values := map[string]float64{}
	for _, metric := range metrics {
		values[metric.Name] = metric.Value
	}
	return values
}

func TestRulesScoreActions(t *testing.T) {
	reference := score.Reference{Answers: []string{"go forward, turn left, go forward, go forward"}}
	for text, expected := range map[string]string{ // success, lenient success and progress
		"a <actions>go forward,\nturn left </actions> b <actions>go forward, go forward,</actions>": "100 100 100",
		"<actions>go forward, turn left, go forward, go forward, turn left</actions>":               "0 100 100",
		"<actions>go forward, turn right, go forward, go forward</actions>":                         "0 0 25",
		"<actions>go forward, turn left</actions><actions>go forward, go forward":                   "0 0 50",
		"<actions>Go forward</actions>":                                                             "0 0 0",
		"go forward, turn left, go forward, go forward":                                             "0 0 0",
	} {
		responses := []score.Response{{Reference: reference, Text: text}}
		strict := scoreResponses(t, Rule, responses)
		lenient := scoreResponses(t, LenientRule, responses)
		if actual := fmt.Sprint(strict[0].Value, lenient[0].Value, strict[1].Value); actual != expected || len(strict) != 2 {
			t.Errorf("%q: got %s and %d metrics, expected %s and 2", text, actual, len(strict), expected)
		}
	}
}

func TestMetricsAreBrokenDownBySize(t *testing.T) {
	black := newGrayImage(8, 8, 0)
	white := newGrayImage(8, 8, 255)
	responses := []score.Response{{
		Reference: score.Reference{Answers: []string{"a"}, Category: "3x4"}, Text: "<actions>a</actions>",
		Drawing: &score.Drawing{Input: black, Target: black, Sketches: []picture.Source{white, black, black}},
	}, {
		Reference: score.Reference{Answers: []string{"a, b"}, Category: "6x6"}, Text: "<actions>a</actions>",
		Drawing: &score.Drawing{Input: black, Target: black},
	}}
	expected := map[string]float64{
		"success_rate": 50, "success_rate/3x4": 100, "success_rate/6x6": 0,
		"progress_rate": 75, "progress_rate/3x4": 100, "progress_rate/6x6": 50,
		"visual_success_rate": 50, "visual_success_rate/3x4": 100, "visual_success_rate/6x6": 0,
		"layout_consistency": 50, "layout_consistency/3x4": 200.0 / 3, "layout_consistency/6x6": 0,
	}
	if metrics := scoreResponses(t, Rule, responses); !maps.Equal(mapValuesByName(metrics), expected) || metrics[0].Name != "success_rate" {
		t.Errorf("got %v with %s first, expected %v with success_rate first", mapValuesByName(metrics), metrics[0].Name, expected)
	}
	responses[0].Drawing.Target = nil
	if actual := mapValuesByName(scoreResponses(t, Rule, responses)); len(actual) != 9 || actual["layout_consistency"] != 50 {
		t.Errorf("without a target sketch: got %v, expected 9 metrics and layout_consistency 50", actual)
	}
}

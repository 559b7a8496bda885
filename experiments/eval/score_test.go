package eval

import (
	"slices"
	"testing"

	"sketchlab/internal/score"
)

func TestScoreSubsetScoresAffectedGroupsOnly(t *testing.T) {
	var baseline, intervened []score.Response
	for i, group := range []string{"", "pair", "", "pair", "other", ""} {
		reference := score.Reference{Answers: []string{"A"}, Options: []string{"up", "down"}, Group: group}
		baseline = append(baseline, score.Response{Reference: reference, Text: "A"})
		intervened = append(intervened, score.Response{Reference: reference, Text: string("AAABAB"[i])})
	}
	changed, err := scoreSubset(score.Choice, "", []bool{false, false, true, true, false, true}, intervened, baseline)
	if err != nil {
		t.Fatal(err)
	}
	metric := changed.Metrics[0]
	if changed.Count != 3 || !slices.Equal(changed.Clusters, []int{1, 2, 5}) ||
		metric.Value != 50 || metric.N != 4 || len(metric.Influence) != 3 || changed.Reference[0].Value != 100 {
		t.Errorf("got %+v; expected 50 against 100 on 4 items in 3 clusters", changed)
	}
}

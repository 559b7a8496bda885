package results

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/experiments/rundir"
	"sketchlab/tables"
)

func newTrainedRun() rundir.Run {
	return rundir.Run{
		Stages: []rundir.Stage{{Name: "warm"}, {Name: "train"}},
		Settings: map[string]string{
			"model.source": "/model", "data.source": "/data", "decoder.plugin": "skila", "stage.warm.decoder.plugin": "mine",
		},
		Fingerprints: map[string]string{"data.source": "train", "validation.source": "validation"},
	}
}

func TestLossDefinitionCoversDataAndSupervisedTokens(t *testing.T) {
	original := describeLossDefinition(newTrainedRun())
	for key, expectedEqual := range map[string]bool{
		"loss.weight": true, "decoder.tokens": true, "encoder.plugin": true, "stage.warm.train.steps": true, "validation.every": true,
		"decoder.plugin": false, "decoder.thoughts": false, "decoder.command": false, "data.prompt": false, "model.source": false,
		"stage.warm.decoder.tokens": false, // of a decoder that is not built in
	} {
		run := newTrainedRun()
		run.Settings[key] = "other"
		if equal := describeLossDefinition(run) == original; equal != expectedEqual {
			t.Errorf("%s: equal=%v, expected %v", key, equal, expectedEqual)
		}
	}
	run := newTrainedRun()
	run.Fingerprints["validation.source"] = "other"
	if describeLossDefinition(run) == original {
		t.Error("other validation data gives the same loss definition")
	}
	run.Settings["decoder.feed"] = "target"
	if hasUsableLoss(run) {
		t.Error("a loss that sees the true sketches ranks a sweep")
	}
}

func TestJoinComparesNoRowsAcrossAnEditedInput(t *testing.T) {
	for _, test := range []struct {
		source, otherLimit string
		expectedDelta      bool
	}{{"/data", "", false}, {"/data", "5", true}, {"builtin:maze", "", true}} {
		var dirs []string
		for _, name := range []string{"a", "b"} {
			run := newRun(name, 1)
			run.Settings["data.source"] = test.source
			run.Fingerprints["data.source"] = name
			if name == "b" && test.otherLimit != "" {
				run.Settings["data.limit"] = test.otherLimit
			}
			dirs = append(dirs, createWithResults(t, 4, run))
		}
		study, err := Load(dirs...)
		requireNoError(t, err)
		study.Options.Baseline = "a"
		c, err := tables.Compare(study)
		requireNoError(t, err)
		if hasDelta := c.Scores[1].Delta != nil; hasDelta != test.expectedDelta {
			t.Errorf("%+v: hasDelta=%v", test, hasDelta)
		}
	}
}

func TestSharedItemsAreCountedByContent(t *testing.T) {
	prompts := map[string][]string{"dev": {"a", "b", "c"}, "test": {"x", "c", "a"}, "disjoint": {"y"}}
	run := rundir.Run{Name: "a", Variant: "a"}
	for name := range prompts {
		run.Evals = append(run.Evals, rundir.Eval{Name: name, Decoding: name, Scoring: name, Conditions: rundir.Conditions{Items: name}})
	}
	w := createWriter(t)
	requireNoError(t, w.WriteManifest(rundir.Manifest{Table: tables.Options{ChooseBy: "dev"}, Runs: []rundir.Run{run}}, nil, []string{"a"}))
	for name, own := range prompts {
		requireNoError(t, w.StoreItems(name, len(own), func(i int) (rundir.Item, error) { return rundir.Item{ID: name, Prompt: own[i]}, nil }))
	}
	study, err := Load(w.Dir)
	requireNoError(t, err)
	if expected := map[string]int{"test": 2}; !maps.Equal(study.ChooseByOverlap, expected) {
		t.Errorf("overlap %v, expected %v", study.ChooseByOverlap, expected)
	}
}

func TestRefusedItemIsCountedAndRequestedAgain(t *testing.T) {
	w := createWithManifest(t, newRun("a", 1))
	decoding, err := w.OpenPredictions("a-1")
	requireNoError(t, err)
	requireNoError(t, decoding.Add(rundir.Prediction{Index: 0, Text: "up"}))
	requireNoError(t, decoding.Add(rundir.Prediction{Index: 1, Refusal: "content_filter"}))
	assertErrorContains(t, decoding.Finish(), "refused or filtered 1 of 2 items")
	requireNoError(t, decoding.Close())
	study, err := Load(w.Dir)
	requireNoError(t, err)
	if result := study.Variants[0].Runs[0].Results[0]; result.Refused != 1 || w.IsDecoded("a-1") {
		t.Errorf("result %+v, decoded=%v", result, w.IsDecoded("a-1"))
	}

	decoding, err = w.OpenPredictions("a-1")
	requireNoError(t, err)
	if !decoding.Has(0) || decoding.Has(1) {
		t.Error("expected only the refused item to be pending")
	}
	requireNoError(t, decoding.Add(rundir.Prediction{Index: 1, Text: "down"}))
	requireNoError(t, decoding.Finish())
	requireNoError(t, decoding.Close())
	entries, err := os.ReadDir(filepath.Join(w.Dir, "decode", "a-1"))
	requireNoError(t, err)
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.Contains(e.Name(), "refusals") }) {
		t.Error("refusals.jsonl still exists after the retry")
	}
}

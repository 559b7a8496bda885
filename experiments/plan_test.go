package experiments

import (
	"encoding/json/v2"
	"path/filepath"
	"strings"
	"testing"
)

func TestSettingChangesOnlyDependentIdentities(t *testing.T) {
	f := newFixture(t, t.TempDir())
	getIDs := func(overrides ...string) [3]string {
		job := f.planJob(overrides...)
		return [3]string{job.Stages[0].ID, job.Evals[0].DecodingID, job.Evals[0].ScoringID}
	}
	const nothing, scoring, decoding, training = 3, 2, 1, 0 // the first work that is done again
	for redone, changes := range map[int][]string{
		nothing: {
			"name=other", "eval.name=other", "eval.batch_size=2", `eval.interventions=["swap"]`, "train.micro_batch_size=1",
			"train.save_every=1", "train.keep=all", "train.recompute=true", "data.max_tokens=999", "cache.max_gb=1", "loss.weight=0.5", "seeds=[1,2]",
			"decoder.plugin=text | loss.weight=3 encoder.plugin=clip train.projector_learning_rate=1",
			`train.trains=["llm"] | train.connector_learning_rate=1`,
		},
		scoring:  {"eval.extractor=vlmevalkit", "eval.rule=exact"},
		decoding: {"decoder.min_tokens=1", "eval.limit=5", "eval.max_tokens=9", "eval.temperature=1", "eval.system=S", "eval.prompt=P", "eval.picture_tokens=4", "eval.maze.maze.size=5"},
		training: {
			"seeds=[2]", "train.epochs=7", "validation.fraction=0.5 | validation.every=2", "model.layers=2", "model.picture_tokens=4", "data.limit=5", "data.system=S", "data.maze.size=5", "validation.fraction=0.5",
			"encoder.plugin=clip", "loss.weight=1", "decoder.tokens=4", "decoder.feed=target", "decoder.plugin=skila", "train.steps=4", "train.batch_size=2",
			"train.learning_rate=1", "train.projector_learning_rate=1", "train.connector_learning_rate=1", "train.warmup=0", "train.schedule=constant",
			"train.lora.rank=2", "train.lora.rank=2 | train.lora.alpha=1", "data.bad_rows=skip | data.max_tokens=999", "train.weight_decay=0", "train.clip=0", `train.trains=["llm"]`, "validation.fraction=0.5 | validation.keep=best",
		},
	} {
		for _, change := range changes {
			common, changed, found := strings.Cut(change, " | ")
			if !found {
				common, changed = "", change
			}
			before, after := getIDs(strings.Fields(common)...), getIDs(strings.Fields(common+" "+changed)...)
			for i, work := range []string{"training", "decoding", "scoring"} {
				if got, expected := before[i] != after[i], i >= redone; got != expected {
					t.Errorf("%s: the identity of %s: got changed=%t, expected %t", change, work, got, expected)
				}
			}
		}
	}
}

func TestOnlyHeadStageDependsOnLoss(t *testing.T) {
	f := newFixture(t, t.TempDir())
	a := f.planJob(imageStages...).Stages
	b := f.planJob(append([]string{"loss.weight=3", "encoder.plugin=clip", "decoder.cue=x"}, imageStages...)...).Stages
	if a[1].ID != b[1].ID || a[2].ID == b[2].ID {
		t.Errorf("got the identities %s, %s and then %s, %s; expected only the last to differ", a[1].ID, a[2].ID, b[1].ID, b[2].ID)
	}
}

func TestMixFollowsWeightsAndLimits(t *testing.T) {
	job := newFixture(t, t.TempDir()).planJob("data.source=''", `data.mix=[{source = "builtin:maze", weight = 3}, {source = "builtin:mazeplanning", limit = 2}]`)
	counts := map[string]int{}
	samples := job.Stages[0].Corpus.Train
	for i := range samples.Len() {
		sample, err := samples.At(i)
		requireNoError(t, err)
		counts[sample.Question]++
	}
	if counts["Solve the maze."] != 9 || counts["Plan the maze."] != 3 {
		t.Errorf("got the questions %v, expected 9 and 3", counts)
	}
	if encoded, _ := json.Marshal(job.Source.Metadata); !strings.Contains(string(encoded), `"planning":true`) {
		t.Errorf("got the metadata %s, expected the vocabulary of builtin:mazeplanning", encoded)
	}
}

func TestRowKeepsItsDecodingOptions(t *testing.T) {
	dir := t.TempDir()
	runDir, _ := runToCompletion(t, dir, "eval=[]", `sweep={"decoder.plugin" = ["imager"], "decoder.cue" = ["a", "b"]}`)
	source, err := newFixture(t, dir).session.resolver.Resolve(t.Context(), filepath.Join(runDir.Dir, runDir.Manifest.Runs[1].Name))
	requireNoError(t, err)
	if options := source.Metadata.Decoder.Options; options["cue"] != "b" {
		t.Errorf("the second row of a checkpoint: got the options %v, expected cue b", options)
	}
}

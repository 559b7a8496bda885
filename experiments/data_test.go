package experiments

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/experiments/data"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

func TestChangedFeaturesAreNotReused(t *testing.T) {
	trainWith := func(dir, feature string) (id string, projector []float32) {
		t.Setenv(hiddenFeatureVariable, feature)
		runDir, run := runToCompletion(t, dir, "encoder.plugin=brightness", "eval=[]")
		return run.Stages[0].Training, readTensors(t, runDir, run.Stages[0])[projectorWeight]
	}
	dir := t.TempDir()
	firstID, _ := trainWith(dir, "1")
	roundedID, _ := trainWith(dir, "1.0000002")
	changedID, got := trainWith(dir, "-5")
	_, expected := trainWith(t.TempDir(), "-5")
	if roundedID != firstID || changedID == firstID {
		t.Errorf("got the trainings %s, %s and %s, expected only the last to differ", firstID, roundedID, changedID)
	}
	if !slices.Equal(got, expected) {
		t.Errorf("got the projector %v, expected %v", got, expected)
	}
}

func TestEveryVariantSkipsSameRows(t *testing.T) {
	const row = `{"question": "Q", "images": ["dark.png"], "thoughts": ["T"], "sketches": ["%s.png"], "answer": "A"}` + "\n"
	for _, decoder := range []string{"text", "skila"} {
		dir := writeDataFiles(t, map[string]string{"rows.jsonl": fmt.Sprintf(row+row+row, "dark", "corrupt", "dark")})
		messages, err := runExperiment(t, dir, "data.source="+filepath.Join(dir, "rows.jsonl"), "data.bad_rows=skip", "decoder.plugin="+decoder, "eval=[]")
		requireNoError(t, err)
		if strings.Count(messages, "skipping") != 1 {
			t.Errorf("%s: expected one skipped row in\n%s", decoder, messages)
		}
	}
}

func TestOverlapIsByQuestionAndPixels(t *testing.T) {
	dir := writeDataFiles(t, map[string]string{
		"train.jsonl": `{"question": "<image>\nWhich  way?\nA. left\nB. right", "images": ["dark.png"], "answer": "A"}
{"question": "Sum of 1 and 2?", "answer": "3"}
{"question": "Sum of 1 and 2?", "answer": "3"}
{"question": "Add these.\n4 and 5", "answer": "9"}`,
		"val.jsonl": `{"question": "Which way?", "images": ["light.png"], "answer": "A"}`,
		"items.jsonl": `{"question": "which way?", "images": ["copy.png"], "answer": "left"}
{"question": "Which way?", "images": ["light.png"], "answer": "left"}
{"question": "Which way?", "answer": "left"}
{"question": "How far?", "images": ["dark.png"], "answer": "far"}
{"question": "Sum of 1 and 2?", "hint": "Count.", "answer": "3"}
{"question": "Add these.", "answer": "9"}`,
	})
	f := newFixture(t, dir)
	job := f.planJob("data.source="+dir, "validation.source="+dir, "eval.source="+filepath.Join(dir, "items.jsonl"), `data.exclude=["items"]`, "eval.drop_alpha=true")
	overlaps, err := f.launcher.Overlaps.CountOverlaps(t.Context(), job, "")
	requireNoError(t, err)
	if expected := (rundir.Overlap{Training: 2, Validation: 1}); overlaps[0] != expected {
		t.Errorf("got the overlap %+v, expected %+v", overlaps[0], expected)
	}
}

func TestExcludeMustMatchSubset(t *testing.T) {
	const row = `{"question": "q", "answer": "a"}`
	dir := writeDataFiles(t, map[string]string{"a/Chess/0.jsonl": row, "a/Go/0.jsonl": row, "b.jsonl": row})
	mix := fmt.Sprintf("data.mix=[{source = %q}, {source = %q}]", filepath.Join(dir, "a"), filepath.Join(dir, "b.jsonl"))
	checkExclude := func(overrides ...string) error {
		return data.CheckExclude(t.Context(), newFixture(t, dir).planJob(overrides...).Row.Stages)
	}
	requireNoError(t, checkExclude("data.source=''", mix, `data.exclude=["Che"]`))
	requireErrorWith(t, checkExclude("data.source=''", mix, `data.exclude=["Che", "go"]`), `"go" is part of no subset's name, in the same case; the subsets are ["Chess" "Go"]`)
	requireErrorWith(t, checkExclude(`data.exclude=["Che"]`), "the data has no subsets")
}

func TestConstantTargetsAreRejected(t *testing.T) {
	t.Setenv(hiddenFeatureVariable, "1")
	// The encoder sees only the mean brightness, which is equal in these sketches.
	left, right := picture.New(32, 32), picture.New(32, 32)
	clear(left.Pix)
	clear(right.Pix)
	left.Pix[0], right.Pix[90] = 255, 255
	const row = `{"question": "q", "sketches": [%q], "answer": "a"}` + "\n"
	dir := writeDataFiles(t, map[string]string{
		"left.png": string(left.PNG()), "right.png": string(right.PNG()),
		"moved.jsonl": fmt.Sprintf(row+row, "left.png", "right.png"), "same.jsonl": fmt.Sprintf(row+row, "left.png", "left.png"),
	})
	_, err := runExperiment(t, dir, "encoder.plugin=brightness", "data.source="+filepath.Join(dir, "moved.jsonl"), "eval=[]")
	requireErrorWith(t, err, "all 2 different sketches have the same targets")
	_, run := runToCompletion(t, dir, "encoder.plugin=brightness", "data.source="+filepath.Join(dir, "same.jsonl"), "eval=[]")
	if !slices.ContainsFunc(run.Notes, func(note string) bool { return strings.Contains(note, "equal for every sample") }) {
		t.Errorf("got the notes %q, expected one on equal targets", run.Notes)
	}
}

func TestUnreadableImageIsNeitherSkippedNorPredicted(t *testing.T) {
	dir := writeDataFiles(t, map[string]string{"rows.jsonl": `{"question": "q", "images": ["dark.png"], "answer": "a"}`})
	source := filepath.Join(dir, "rows.jsonl")
	f := newFixture(t, dir)
	job := f.planJob("data.source="+source, "data.bad_rows=skip", "eval.source="+source, "decoder.plugin=text")
	requireNoError(t, os.Remove(filepath.Join(dir, "dark.png")))
	reader := f.launcher.Trainer.Collators.NewReader(job.Stages[0].Corpus)
	err := reader.Read(t.Context(), reader.Corpus.Train, []int{0}, func([]data.IndexedSample) error { return nil })
	requireErrorWith(t, err, dataset.ErrUnreadable.Error())

	predictor, err := f.openEvalSession(job, false).NewPredictor(t.Context(), job.Evals[0])
	requireNoError(t, err)
	err = predictor.Predict(t.Context(), []int{0}, func(p rundir.Prediction) error { return fmt.Errorf("stored the prediction for item %s", p.ID) })
	requireErrorWith(t, err, dataset.ErrUnreadable.Error())
}

func TestSkippedRowsAreRecorded(t *testing.T) {
	const row = `{"question": "q%d", "thoughts": [%q], "answer": "a"}` + "\n"
	long := strings.Repeat("xy ", 100)
	dir := writeDataFiles(t, map[string]string{"rows.jsonl": fmt.Sprintf(row+row+row, 0, long, 1, "x", 2, long)})
	overrides := []string{
		"data.source=" + filepath.Join(dir, "rows.jsonl"), "data.bad_rows=skip", "data.max_tokens=100", "decoder.plugin=text", "eval=[]",
		"train.batch_size=1", "train.warmup=0", "train.keep=all", "train.save_every=1",
	}
	runDir, run := runToCompletion(t, dir, overrides...)
	trainingDir := runDir.TrainingDir(run.Stages[0].Training)
	done := readFile(t, trainingDir, "done.json")
	if compact := strings.Join(strings.Fields(done), ""); !strings.Contains(compact, `"count":1,"skipped":2`) {
		t.Errorf("got done.json %s, expected 1 used and 2 skipped rows", done)
	}
	// A training that resumes after its last step reads no row.
	requireNoError(t, os.Remove(filepath.Join(trainingDir, "done.json")))
	runToCompletion(t, dir, overrides...)
	if resumed := readFile(t, trainingDir, "done.json"); resumed != done {
		t.Errorf("after resuming: got done.json %s, expected %s", resumed, done)
	}
	_, err := runExperiment(t, dir, append(overrides, "data.max_tokens=2")...)
	requireErrorWith(t, err, "nothing was learned")
}

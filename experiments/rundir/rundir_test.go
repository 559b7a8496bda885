package rundir

import (
	"bytes"
	"encoding/base64"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/tables"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, expected one line with %q", err, part)
	}
}

func createWriter(t testing.TB) *Writer {
	t.Helper()
	w, err := Create(t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, w.Close()) })
	return w
}

func appendText(t *testing.T, path, text string) {
	t.Helper()
	old, _ := os.ReadFile(path)
	requireNoError(t, os.WriteFile(path, append(old, text...), 0o666))
}

func TestCreateFailsWhileOtherWriterIsOpen(t *testing.T) {
	w := createWriter(t)
	_, err := Create(w.Dir)
	assertErrorContains(t, err, "another sketchlab is writing")
	_, err = Open(w.Dir)
	requireNoError(t, err)
	requireNoError(t, w.Close())
	next, err := Create(w.Dir)
	requireNoError(t, err)
	requireNoError(t, next.Close())
}

func TestOpenAndCreateRejectOtherDirectories(t *testing.T) {
	for _, test := range []struct{ file, content, open, create string }{
		{manifestFile, `{"format": 2, "runs": "elsewhere"}`, "has format 2", "use a newer sketchlab"},
		{manifestFile, `{"name": "a web app"}`, "no format version", "no format version"},
		{manifestFile, `{"format": 1,`, "is corrupt", "is corrupt"},
		{manifestFile, `{"format": 1, "runs": [{"stages": [{"training": "../x"}]}]}`, `invalid ID "../x"`, `invalid ID "../x"`},
		{experimentFile, `name = "mine"`, "not a run directory", "would be overwritten"},
	} {
		dir := t.TempDir()
		appendText(t, filepath.Join(dir, test.file), test.content)
		_, err := Open(dir)
		assertErrorContains(t, err, test.open)
		_, err = Create(dir)
		assertErrorContains(t, err, test.create)
	}
}

func TestWriteManifestKeepsOtherVariants(t *testing.T) {
	newRun := func(name string, seed uint64) Run {
		return Run{Name: name, Variant: name, Seed: seed, Stages: []Stage{{Training: name}}, Settings: map[string]string{"loss.weight": "0.5"}}
	}
	w := createWriter(t)
	requireNoError(t, w.WriteManifest(Manifest{Runs: []Run{newRun("a", 1), newRun("b", 1), newRun("b", 2), newRun("gone", 1)}}, nil, []string{"a", "b", "gone"}))
	requireNoError(t, w.WriteManifest(Manifest{Runs: []Run{newRun("a", 7)}}, nil, []string{"b", "a", "new"}))
	reader, err := Open(w.Dir)
	requireNoError(t, err)
	if diff := cmp.Diff([]Run{newRun("b", 1), newRun("b", 2), newRun("a", 7)}, reader.Manifest.Runs); diff != "" {
		t.Error(diff)
	}
}

func TestTrainingLogResumes(t *testing.T) {
	w := createWriter(t)
	stage := Stage{Name: "main", Training: "id"}
	train := func(from, to int, loss float64) *TrainingLog {
		log, err := w.OpenTrainingLog(stage.Training, from)
		requireNoError(t, err)
		for step := from + 1; step <= to; step++ {
			requireNoError(t, log.Log(step, map[string]float64{tables.ValidationLoss: loss, "broken": math.NaN()}))
		}
		return log
	}
	requireNoError(t, train(0, 3, 9).Close())
	appendText(t, filepath.Join(w.TrainingDir("id"), metricsFile), `{"step": 4, "lo`)
	log := train(2, 4, 1)
	if w.IsTrained("id") {
		t.Error("finished too early")
	}
	requireNoError(t, log.Finish(2))
	requireNoError(t, log.Close())

	curves, err := w.ReadCurves(stage)
	requireNoError(t, err)
	expected := []tables.Curve{{Stage: "main", Name: tables.ValidationLoss, Steps: []int{1, 2, 3, 4}, Values: []float64{9, 9, 1, 1}}}
	if diff := cmp.Diff(expected, curves); diff != "" {
		t.Error(diff)
	}
	summary, err := w.ReadTrainingSummary(stage.Training)
	requireNoError(t, err)
	if summary.KeptStep != 2 {
		t.Errorf("got kept step %d, expected 2", summary.KeptStep)
	}
	events, err := os.ReadFile(filepath.Join(w.TrainingDir("id"), "events.out.tfevents.sketchlab"))
	if n := bytes.Count(events, []byte(tables.ValidationLoss)); err != nil || n != 4 {
		t.Errorf("got %d events, %v; expected 4", n, err)
	}
}

func newSpan(forced bool, data ...float32) Span {
	return Span{Steps: len(data) / 2, Forced: forced, Latents: engine.Matrix{Rows: len(data) / 2, Cols: 2, Data: data}}
}

func TestDecodingResumes(t *testing.T) {
	w := createWriter(t)
	all := []Prediction{
		{Index: 0, Spans: []Span{newSpan(false, 1, 0, 0, 2), newSpan(true, 5, 5)}},
		{Index: 1, Text: "no sketch\n"},
		{Index: 2, Spans: []Span{newSpan(false, 3, 0, 1, 0)}},
		{Index: 3, Spans: []Span{newSpan(false, -1, 0)}},
	}
	pw, err := w.OpenPredictions("id")
	requireNoError(t, err)
	requireNoError(t, pw.Add(all[2]))
	requireNoError(t, pw.Close())
	appendText(t, w.decodingPath("id", latentsFile), "torn")
	appendText(t, w.decodingPath("id", predictionsFile), `{"index": 0, "te`)

	pw, err = w.OpenPredictions("id")
	requireNoError(t, err)
	for _, prediction := range all {
		if !pw.Has(prediction.Index) {
			requireNoError(t, pw.Add(prediction))
		}
	}
	requireNoError(t, pw.Finish())
	requireNoError(t, pw.Close())

	stored, err := w.ReadPredictions("id")
	requireNoError(t, err)
	for _, prediction := range stored {
		for i, s := range prediction.Spans {
			prediction.Spans[i].Latents, err = w.ReadLatents("id", s)
			prediction.Spans[i].Stored = nil
			requireNoError(t, err)
		}
	}
	if diff := cmp.Diff(all, stored); diff != "" {
		t.Error(diff)
	}
	// The cosines are 1, −1 and −1 at the first step, and 0 at the second.
	stats, err := w.ReadLatentStats("id")
	requireNoError(t, err)
	if diff := cmp.Diff(tables.LatentStats{Triggered: 3, Spans: 4, Steps: 6, Forced: 1, Similarity: new(-0.25)}, *stats); diff != "" {
		t.Error(diff)
	}
}

func TestDecodingRestartsIfLatentsAreTruncated(t *testing.T) {
	w := createWriter(t)
	pw, err := w.OpenPredictions("id")
	requireNoError(t, err)
	requireNoError(t, pw.Add(Prediction{Spans: []Span{newSpan(false, 1, 2)}}))
	requireNoError(t, pw.Close())
	requireNoError(t, os.Truncate(w.decodingPath("id", latentsFile), 4))
	pw, err = w.OpenPredictions("id")
	requireNoError(t, err)
	defer pw.Close()
	if pw.Has(0) {
		t.Error("a prediction whose latents were lost is kept")
	}
}

func TestThumbnailsAreBounded(t *testing.T) {
	blank := func(w, h int) picture.Source { return &picture.RGB{Width: w, Height: h, Pix: make([]uint8, 3*w*h)} }
	var sizes [][2]int
	for _, url := range encodeThumbnails([]picture.Source{blank(28, 28), picture.Encoded([]byte("not an image")), blank(960, 480), blank(1, 900)}) {
		_, encoded, _ := strings.Cut(url, ",")
		config, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
		requireNoError(t, err)
		sizes = append(sizes, [2]int{config.Width, config.Height})
	}
	if expected := [][2]int{{28, 28}, {384, 192}, {1, 384}}; !slices.Equal(sizes, expected) {
		t.Errorf("got %v, expected %v", sizes, expected)
	}
}

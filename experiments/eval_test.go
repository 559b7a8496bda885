package experiments

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sketchlab/engine"
	"sketchlab/experiments/internal/moments"
	"sketchlab/experiments/rundir"
)

// latentTraining is long enough that every response opens with a span.
var latentTraining = []string{"train.steps=30", "train.learning_rate=0.02", "decoder.standardize=true"}

func TestDecodingResumesAfterPartialLine(t *testing.T) {
	dir := t.TempDir()
	overrides := append([]string{"eval.temperature=0.5", "eval.batch_size=4"}, latentTraining...)
	runDir, run := runToCompletion(t, dir, overrides...)
	expected := readPredictions(t, runDir, run.Evals[0])

	// Two predictions, the first with a sentinel, and half of the third.
	decodingDir := filepath.Join(runDir.Dir, "decode", run.Evals[0].Decoding)
	lines := strings.SplitAfter(readFile(t, decodingDir, "predictions.jsonl"), "\n")
	truncated := strings.Replace(lines[0], `"text":"`, `"text":"kept`, 1) + lines[1] + lines[2][:10]
	requireNoError(t, os.WriteFile(filepath.Join(decodingDir, "predictions.jsonl"), []byte(truncated), 0o666))
	requireNoError(t, os.Remove(filepath.Join(decodingDir, "done.json")))

	runToCompletion(t, dir, overrides...)
	got := readPredictions(t, runDir, run.Evals[0])
	kept := slices.IndexFunc(got, func(p rundir.Prediction) bool { return strings.HasPrefix(p.Text, "kept") })
	if kept < 0 {
		t.Fatal("a stored prediction was decoded again")
	}
	got[kept].Text = strings.TrimPrefix(got[kept].Text, "kept")
	if diff := cmp.Diff(expected, got, cmpopts.IgnoreFields(rundir.Span{}, "Stored")); diff != "" {
		t.Errorf("predictions (-uninterrupted +resumed):\n%s", diff)
	}
}

func TestPredictionErrorHoldsNoVariableValue(t *testing.T) {
	benchmarkDir := writeDataFiles(t, map[string]string{"items.jsonl": `{"question": "q", "images": ["corrupt.png"], "answer": "a"}`})
	t.Setenv("BENCHMARK_DIR", benchmarkDir)
	runDir, run := runToCompletion(t, t.TempDir(), "eval.source=${BENCHMARK_DIR}/items.jsonl", "decoder.plugin=text")
	stored := readFile(t, runDir.Dir, "decode", run.Evals[0].Decoding, "predictions.jsonl")
	if strings.Contains(stored, benchmarkDir) || !strings.Contains(stored, "${BENCHMARK_DIR}/corrupt.png") {
		t.Errorf("got %s, expected an error that names ${BENCHMARK_DIR}/corrupt.png", stored)
	}
}

func TestInterventionsReplaceLatents(t *testing.T) {
	dir := t.TempDir()
	overrides := append([]string{`eval.interventions=["zero", "noise", "mean", "swap", "oracle", "skip"]`}, latentTraining...)
	runDir, run := runToCompletion(t, dir, overrides...)
	var baseline []engine.Matrix // each item's first span
	var baselineMoments moments.Accumulator
	for _, p := range readPredictions(t, runDir, run.Evals[0]) {
		if len(p.Spans) == 0 || strings.Contains(p.Text, "<|") {
			t.Fatalf("got the prediction %+v, expected a span and no special tokens", p)
		}
		latents, err := runDir.ReadLatents(run.Evals[0].Decoding, p.Spans[0])
		requireNoError(t, err)
		baseline = append(baseline, latents)
		baselineMoments.Add(latents)
	}
	if steps := readPredictions(t, runDir, run.Evals[6])[0].Spans[0].Steps; steps != 0 {
		t.Errorf("got a skipped span of %d steps, expected 0", steps)
	}

	f := newFixture(t, dir)
	job := f.planJob(overrides...)
	s := f.openEvalSession(job, true)
	var noiseMoments moments.Accumulator
	replacements := map[string][][]float32{} // of each item's second latent
	for _, e := range job.Evals[1:6] {
		name := e.Intervention.Name
		predictor, err := s.NewPredictor(t.Context(), e)
		requireNoError(t, err)
		for i, latents := range baseline {
			request, _, err := predictor.PrepareItem(t.Context(), i)
			requireNoError(t, err)
			replacements[name] = append(replacements[name], request.ReplaceLatent(0, 1, latents.Row(1)))
			for span := 0; name == "noise" && span < 50; span++ {
				noiseMoments.Add(engine.Matrix{Rows: 1, Cols: latents.Cols, Data: request.ReplaceLatent(span, 1, latents.Row(1))})
			}
		}
	}
	mean, deviations := baselineMoments.Mean().Row(1), baselineMoments.StdDev().Row(1)
	for i := range baseline {
		if !slices.Equal(replacements["zero"][i], make([]float32, len(mean))) || !slices.Equal(replacements["mean"][i], mean) {
			t.Errorf("item %d: got %v for zero and %v for mean, expected zeros and %v", i, replacements["zero"][i], replacements["mean"][i], mean)
		}
		if donor := slices.IndexFunc(baseline, func(m engine.Matrix) bool { return slices.Equal(m.Row(1), replacements["swap"][i]) }); donor < 0 || donor == i {
			t.Errorf("item %d: got the latents of item %d, expected another item's", i, donor)
		}
	}
	for j, deviation := range deviations {
		gotMean, gotDeviation := noiseMoments.Mean().Data[j], noiseMoments.StdDev().Data[j]
		if math.Abs(float64(gotMean-mean[j])) > 0.25*float64(deviation) || math.Abs(float64(gotDeviation/deviation-1)) > 0.2 {
			t.Errorf("element %d: got the noise %v ± %v, expected %v ± %v", j, gotMean, gotDeviation, mean[j], deviation)
		}
	}
	stored := readTensors(t, runDir, run.Stages[0])
	weight := s.Model.Core.Projector.Weight.Value
	projector := make([]float32, weight.Len())
	s.Model.Core.Backend.Read(projector, weight)
	if !slices.Equal(projector, stored[projectorWeight]) || !slices.Equal(s.Model.Statistics.Mean.Data, stored["sketch.mean"]) {
		t.Error("oracle does not use the projector and the statistics of the training")
	}
	if slices.Equal(replacements["oracle"][0], replacements["oracle"][1]) {
		t.Error("oracle gives two items the same targets")
	}
}

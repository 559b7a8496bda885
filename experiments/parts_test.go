package experiments

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/experiments/data"
	"sketchlab/experiments/results"
	"sketchlab/experiments/train"
	"sketchlab/plugins"
	"sketchlab/tables"
)

// imageStages trains the renderer, the backbone and the head in turn.
var imageStages = []string{
	"decoder.plugin=imager", "data.source=builtin:mazeplanning", "eval.source=builtin:mazeplanning", "eval.limit=3", "eval.max_tokens=10",
	"train.learning_rate=0.03", "validation.source=builtin:mazeplanning", "validation.limit=2",
	`stage=[{name = "renderer", trains = ["renderer"], train.steps = 6}, {name = "text", trains = ["llm", "projection"], train.steps = 25},
		{name = "head", trains = ["head"], validation.keep = "best"}]`,
}

func TestImageDecoderTrainsRendersAndIsScored(t *testing.T) {
	dir := t.TempDir()
	runDir, run := runToCompletion(t, dir, append(slices.Clip(imageStages), `eval.interventions=["zero", "noise", "swap", "oracle", "skip"]`)...)
	renderer, language, head := readTensors(t, runDir, run.Stages[0]), readTensors(t, runDir, run.Stages[1]), readTensors(t, runDir, run.Stages[2])
	if len(renderer) != 1 || len(head) != len(language)+1 || head["head.w"][0] == 0 {
		t.Errorf("got %d, %d and %d tensors, expected 1, n and n+1 with a trained head", len(renderer), len(language), len(head))
	}
	assertFrozen(t, language, head)
	if lines := readMetrics(t, runDir, run.Stages[0]); !(lines[5]["brightness_loss"] > 0 && lines[5][tables.Loss] < lines[0][tables.Loss]) {
		t.Errorf("the task logged %v, expected a falling loss with its own term", lines)
	}
	if lines := readMetrics(t, runDir, run.Stages[2]); !(lines[3][train.ValidationLatentLoss] > 0 && lines[0][tables.Loss] == lines[0][tables.LatentLoss]) {
		t.Errorf("the head logged %v, expected only latent losses", lines)
	}

	brightness := uint8(100 * renderer["renderer.w"][0])
	for _, e := range run.Evals {
		p := readPredictions(t, runDir, e)[0]
		if len(p.Spans) == 0 || !strings.HasSuffix(p.Text[:p.Spans[0].TextOffset], "</actions>") {
			t.Fatalf("%q: no span follows the cue in %+v", e.Intervention, p)
		}
		if e.Intervention == "skip" {
			continue
		}
		sketch, err := runDir.SketchSource(p.Spans[0]).Decode()
		requireNoError(t, err)
		if sketch.Pix[0] != brightness || brightness == 0 {
			t.Errorf("%q: got the brightness %d, expected the renderer's %d", e.Intervention, sketch.Pix[0], brightness)
		}
	}
	if metrics := readFile(t, runDir.Dir, "score", run.Evals[0].Scoring, "measures.json"); !strings.Contains(metrics, "layout_consistency") {
		t.Errorf("the sketches were not scored: %s", metrics)
	}
	join, err := results.OpenJoin(runDir.Dir)
	requireNoError(t, err)
	browsers, err := join.ReadBrowsers(1)
	requireNoError(t, err)
	if part := browsers[0].Items[0].Responses[0].Trace[1]; !strings.HasPrefix(part.Sketch, "data:image/png") {
		t.Errorf("got %+v in the report, expected a PNG", part)
	}

	env := Environment{Plugins: newRegistry(t)}
	question := Question{Model: runDir.Dir, Text: "Plan the maze.", MaxTokens: 10, SketchDir: filepath.Join(dir, "generated")}
	question.ImagePaths = []string{filepath.Join(runDir.Dir, "decode", run.Evals[0].Decoding, "sketches", "0-0.png")}
	for _, name := range []string{"sketch-1.png", "sketch-2.png"} {
		answer, err := Generate(t.Context(), env, question)
		requireNoError(t, err)
		sketch, err := picture.Open(filepath.Join(question.SketchDir, name))
		requireNoError(t, err)
		if len(answer.Sketches) != 1 || sketch.Pix[0] != brightness {
			t.Errorf("got %+v and the brightness %d, expected one sketch with %d", answer, sketch.Pix[0], brightness)
		}
	}
}

func TestPartsResumeToSameWeights(t *testing.T) {
	for _, part := range []string{"renderer", "head"} {
		overrides := []string{"decoder.plugin=imager", "loss.plugin=failing", "eval=[]", "train.steps=5", "train.save_every=2", `train.trains=["` + part + `"]`}
		t.Setenv(failAfterVariable, "100")
		uninterrupted, run := runToCompletion(t, t.TempDir(), overrides...)
		dir := t.TempDir()
		t.Setenv(failAfterVariable, "3")
		_, err := runExperiment(t, dir, overrides...)
		requireErrorWith(t, err, "step 4")
		resumed, _ := runToCompletion(t, dir, overrides...)
		if diff := cmp.Diff(readTensors(t, uninterrupted, run.Stages[0]), readTensors(t, resumed, run.Stages[0])); diff != "" {
			t.Errorf("%s (-uninterrupted +resumed):\n%s", part, diff)
		}
	}
}

func TestTrainedPartRejectsOtherShape(t *testing.T) {
	_, err := runExperiment(t, t.TempDir(), "decoder.plugin=imager",
		`stage=[{name = "a", trains = ["renderer"]}, {name = "b", trains = ["head"], decoder = {plugin = "imager", renderer_size = 2}}]`)
	requireErrorWith(t, err, `part "renderer" was trained with other options`)
}

func TestRedrawsRerenderSketch(t *testing.T) {
	c := newFixture(t, t.TempDir()).openCollator("decoder.plugin=imager")
	samples := c.Reader.Corpus.Train
	sample, err := samples.At(0)
	requireNoError(t, err)
	sketch, err := sample.Sketches[0].Decode()
	requireNoError(t, err)
	tower, err := c.Model.GetTower(c.Model.Metadata.ImageTokens)
	requireNoError(t, err)
	var expected []engine.Matrix // by the number of passes
	for images := []*picture.RGB{sketch}; len(expected) < 3; {
		encoded, err := tower.Encode(images)
		requireNoError(t, err)
		expected = append(expected, encoded[0].Tokens)
		images, err = c.Model.RenderFeatures(c.Model.Decoder, expected[len(expected)-1:])
		requireNoError(t, err)
	}
	sequences, err := c.CollateRows(t.Context(), samples, make([]int, 16), data.SampleSeeds{Seed: 1})
	requireNoError(t, err)
	passCounts := map[int]bool{}
	for _, sequence := range sequences {
		image := sequence[len(sequence)-2].(*plugins.Picture)
		passCounts[image.Redraws] = true
		if image.Grid != sketchGrid || !slices.Equal(image.Features.Data, expected[image.Redraws].Data) {
			t.Errorf("the sketch has unexpected features after %d passes", image.Redraws)
		}
	}
	if len(passCounts) != 3 {
		t.Errorf("16 reads of one sample: got the pass counts %v, expected 0, 1 and 2", passCounts)
	}
}

func TestTowerTargetsNeedNoProjector(t *testing.T) {
	dir := t.TempDir()
	overrides := []string{"decoder.plugin=tower", "train.learning_rate=0.03", `eval.interventions=["oracle"]`}
	runDir, run := runToCompletion(t, dir, append(overrides, `stage=[{name = "targets", train.steps = 20}]`)...)
	if _, ok := readTensors(t, runDir, run.Stages[0])[projectorWeight]; ok || readMetrics(t, runDir, run.Stages[0])[0][tables.LatentLoss] == 0 {
		t.Error("expected a latent loss and no projector")
	}
	if p := readPredictions(t, runDir, run.Evals[1])[0]; len(p.Spans) == 0 {
		t.Errorf("oracle: got %+v, expected a span", p)
	}

	runDir, run = runToCompletion(t, dir, append(overrides, `stage=[{name = "targets", train.steps = 20}, {name = "free", decoder = {plugin = "tower", free = true}}]`)...)
	if line := readMetrics(t, runDir, run.Stages[1])[0]; line[tables.Loss] != line[tables.TextLoss] {
		t.Errorf("spans without targets: got %v, expected only the text loss", line)
	}
	if pluginLog := readFile(t, runDir.Dir, "plugins.log"); !strings.Contains(pluginLog, "decoder started") {
		t.Errorf("got plugins.log %q, expected the decoder's output", pluginLog)
	}
}

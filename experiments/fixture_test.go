package experiments

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/experiments/builtin"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/eval"
	"sketchlab/experiments/events"
	"sketchlab/experiments/launch"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// failAfterVariable holds the number of calls after which the loss "failing" fails.
const failAfterVariable = "FAIL_AFTER_CALLS"

type failingLoss struct {
	loss           plugins.Loss
	remainingCalls int
}

func (f *failingLoss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	f.remainingCalls--
	if f.remainingCalls == -1 {
		return plugins.Comparison{}, errors.New("injected failure")
	}
	return f.loss.Compare(predictions, targets)
}

var failingLossPlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindLoss, Name: "failing", Version: "1"},
	New: func(o plugins.Options) (any, error) {
		loss, _ := mse.Plugin.New(o)
		callCount, err := strconv.Atoi(os.Getenv(failAfterVariable))
		return &failingLoss{loss.(plugins.Loss), callCount}, err
	},
}

// hiddenFeatureVariable sets a feature of the encoder "brightness", and is not in its fingerprint.
const hiddenFeatureVariable = "HIDDEN_FEATURE"

// A brightnessEncoder returns an image's mean brightness, and its own value.
type brightnessEncoder float32

func (e brightnessEncoder) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	encoded := make([]plugins.Features, len(images))
	for i, image := range images {
		var brightness float32
		for _, level := range image.Pix {
			brightness += float32(level) / 255 / float32(len(image.Pix))
		}
		tokens := engine.Matrix{Rows: 2, Cols: 1, Data: []float32{brightness, float32(e)}}
		encoded[i] = plugins.Features{Tokens: tokens, Grid: plugins.Grid{Rows: 1, Cols: 2}}
	}
	return encoded, nil
}

var brightnessEncoderPlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindEncoder, Name: "brightness", Version: "1"},
	New: func(plugins.Options) (any, error) {
		value, err := strconv.ParseFloat(os.Getenv(hiddenFeatureVariable), 32)
		return brightnessEncoder(value), err
	},
}

var testPlugins = []plugins.Plugin{imageDecoderPlugin, towerDecoderPlugin, brightnessEncoderPlugin, failingLossPlugin}

// TestMain also serves the plugins that the tests start.
func TestMain(m *testing.M) {
	builtin.ServeIfRequested(testPlugins...)
	m.Run()
}

// smallExperiment takes a fraction of a second.
const smallExperiment = `
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data.source = "builtin:maze"
decoder = { plugin = "skila-v", tokens = 2 }
train = { steps = 3, batch_size = 4 }
eval = [{ name = "maze", source = "builtin:maze", limit = 6, max_tokens = 8 }]
`

// A messageRecorder is an [events.Sink] that keeps the messages.
type messageRecorder struct {
	events.Discard
	mu    sync.Mutex
	lines []string
}

func (r *messageRecorder) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *messageRecorder) String() string { return strings.Join(r.lines, "\n") }

// newRegistry serves the test plugins, through a wrapper command if one is given.
func newRegistry(t testing.TB, wrapper ...string) *registry.Registry {
	t.Helper()
	executable, err := os.Executable()
	requireNoError(t, err)
	r := builtin.NewRegistryFor(append(wrapper, executable), nil, testPlugins...)
	t.Cleanup(r.Close)
	return r
}

// writeExperiment writes smallExperiment to dir, and selects it with the run directory dir/out.
func writeExperiment(t testing.TB, dir string, overrides ...string) Selection {
	t.Helper()
	selection := Selection{File: filepath.Join(dir, "small.toml"), Overrides: overrides, Dir: filepath.Join(dir, "out")}
	requireNoError(t, os.WriteFile(selection.File, []byte(smallExperiment), 0o666))
	return selection
}

// runExperiment runs smallExperiment, and returns its messages.
func runExperiment(t *testing.T, dir string, overrides ...string) (string, error) {
	t.Helper()
	var messages messageRecorder
	_, err := Run(t.Context(), Environment{Plugins: newRegistry(t), Events: &messages}, writeExperiment(t, dir, overrides...), RunOptions{})
	return messages.String(), err
}

// runToCompletion runs smallExperiment, and returns its run directory and its first run.
func runToCompletion(t *testing.T, dir string, overrides ...string) (*rundir.Reader, rundir.Run) {
	t.Helper()
	_, err := runExperiment(t, dir, overrides...)
	requireNoError(t, err)
	runDir := openRunDir(t, dir)
	return runDir, runDir.Manifest.Runs[0]
}

func openRunDir(t *testing.T, dir string) *rundir.Reader {
	t.Helper()
	runDir, err := rundir.Open(filepath.Join(dir, "out"))
	requireNoError(t, err)
	return runDir
}

// A fixture gives a test the components that work on smallExperiment.
type fixture struct {
	t         testing.TB
	dir       string
	session   *session
	placement preflight.Placement
	launcher  *launch.Launcher // of the last planJob
}

func newFixture(t testing.TB, dir string) *fixture {
	f := &fixture{t: t, dir: dir, session: newSession(Environment{Plugins: newRegistry(t)})}
	t.Cleanup(f.session.close)
	return f
}

// planJob returns the first job.
func (f *fixture) planJob(overrides ...string) *plan.Job {
	f.t.Helper()
	selection := writeExperiment(f.t, f.dir, overrides...)
	e, err := f.session.loadExperiment(f.t.Context(), selection)
	requireNoError(f.t, err)
	f.launcher = f.session.newLauncher(e, selection.Dir, f.placement)
	jobs, err := f.launcher.Planner.PlanJobs(f.t.Context(), e, nil)
	requireNoError(f.t, err)
	return jobs[0]
}

// openCollator returns the collator of the first job's first stage.
func (f *fixture) openCollator(overrides ...string) *collate.Collator {
	f.t.Helper()
	job := f.planJob(overrides...)
	collator, err := f.launcher.Trainer.Collators.Open(f.t.Context(), job.Source, job.Stages[0], 1)
	requireNoError(f.t, err)
	f.t.Cleanup(collator.Close)
	return collator
}

// openEvalSession loads a job's model: the trained one if isTrained, or else its source.
func (f *fixture) openEvalSession(job *plan.Job, isTrained bool) *eval.Session {
	f.t.Helper()
	if !isTrained {
		untrained := *job
		untrained.Stages = nil
		job = &untrained
	}
	s := &eval.Session{Runner: f.launcher.Evaluator, RunDir: &rundir.Reader{Dir: f.launcher.Dir}, Job: job}
	requireNoError(f.t, s.LoadModel(f.t.Context()))
	f.t.Cleanup(s.Close)
	return s
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireErrorWith(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("got the error %v, expected one with %q", err, expected)
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	requireNoError(t, err)
	return string(content)
}

// readMetrics returns a stage's log, without the times.
func readMetrics(t *testing.T, runDir *rundir.Reader, stage rundir.Stage) (lines []map[string]float64) {
	t.Helper()
	for text := range strings.Lines(readFile(t, runDir.TrainingDir(stage.Training), "metrics.jsonl")) {
		var line map[string]float64
		requireNoError(t, json.Unmarshal([]byte(text), &line))
		delete(line, "time")
		lines = append(lines, line)
	}
	return lines
}

func readTensors(t *testing.T, runDir *rundir.Reader, stage rundir.Stage) map[string][]float32 {
	t.Helper()
	file, err := weights.OpenFile(checkpoint.GetWeightsPath(runDir, stage.Training))
	requireNoError(t, err)
	defer file.Close()
	tensors := map[string][]float32{}
	for _, name := range file.Names() {
		tensor, err := file.Tensor(name)
		requireNoError(t, err)
		tensors[name] = tensor.Float32s()
	}
	return tensors
}

const projectorWeight = "sketch.projector.weight"

func readPredictions(t *testing.T, runDir *rundir.Reader, e rundir.Eval) []rundir.Prediction {
	t.Helper()
	predictions, err := runDir.ReadPredictions(e.Decoding)
	requireNoError(t, err)
	return predictions
}

// writeDataFiles writes contents, and four images: copy.png has the pixels of dark.png in other
// bytes, and corrupt.png has only a valid header.
func writeDataFiles(t *testing.T, contents map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	dark, light := picture.New(32, 32), picture.New(32, 32)
	dark.Pix[0], light.Pix[0] = 1, 200
	png := string(dark.PNG())
	maps.Copy(contents, map[string]string{"dark.png": png, "copy.png": png + "\n", "corrupt.png": png[:len(png)-20], "light.png": string(light.PNG())})
	for name, content := range contents {
		requireNoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	return dir
}

//go:build gpu

package main

import (
	"encoding/json/v2"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/cuda/cudatest"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/experiments/rundir"
)

// allComponentsExperiment uses the tower, an encoder plugin, self-fed latents, the VAE, the sketch
// decoder and the head. It trains just long enough for both rows to start a span.
// The parts have a low learning rate, since at a high one Adam's first steps magnify rounding.
const allComponentsExperiment = `
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
train = { batch_size = 2, learning_rate = 0.02, warmup = 0, save_every = 6, keep = "all" }

[[variant]]
name = "skila"
data.source = "builtin:maze"
decoder = { plugin = "skila-v", tokens = 2 }
train.steps = 12
eval = [{ name = "maze", source = "builtin:maze", limit = 3, max_tokens = 6 }]

[[variant]]
name = "sketchpad"
data = { source = "builtin:mazeplanning", maze.sizes = ["3x4"] }
stage = [
	{ name = "vae", trains = ["vae"], train = { steps = 2, learning_rate = 1e-3 } },
	{ name = "sketch_decoder", trains = ["sketch_decoder"], train = { steps = 2, learning_rate = 1e-3 } },
	{ name = "task", trains = ["llm"], train.steps = 8 },
	{ name = "joint", trains = ["llm", "head"], train = { steps = 3, learning_rate = 1e-3 } },
]
eval = [{ name = "plan", source = "builtin:mazeplanning", limit = 2, max_tokens = 12 }]

[variant.decoder]
plugin = "sketchpad"
grid = 2
sketch_preset = "small"
redraws = 1
head_width = 16
head_self_layers = 1
head_pictures = 8
head_positions = 64
`

// bf16Tolerance is the relative distance that rounding may put between the devices.
// An operand of a product is off by up to 0.4%, and results pass through a few.
const bf16Tolerance = 0.02

// runSketchlab runs a command that must succeed, and returns all that it printed.
func (r testRun) runSketchlab(args ...string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "sketchlab", args...)
	cmd.Dir = r.dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

// runOnDevice runs allComponentsExperiment on a device, and returns the run directory and the output.
func (r testRun) runOnDevice(device string, args ...string) (*rundir.Reader, string) {
	r.Helper()
	output := r.runSketchlab(append([]string{"run", "every.toml", "--out", r.outputDir, "--set", "device=" + device}, args...)...)
	runDir, err := rundir.Open(filepath.Join(r.dir, r.outputDir))
	r.requireNoError(err)
	return runDir, output
}

// copyWithout returns a testRun on a copy of the run directory without the given paths.
func (r testRun) copyWithout(t *testing.T, paths ...string) testRun {
	copied := testRun{t, r.dir, filepath.Base(t.Name())}
	copied.requireNoError(os.CopyFS(filepath.Join(r.dir, copied.outputDir), os.DirFS(filepath.Join(r.dir, r.outputDir))))
	for _, path := range paths {
		copied.requireNoError(os.RemoveAll(filepath.Join(r.dir, copied.outputDir, path)))
	}
	return copied
}

func (r testRun) readLosses(stage string) (readLosses []float32) {
	for line := range strings.Lines(r.readFiles("train/" + stage + "/metrics.jsonl")["metrics.jsonl"]) {
		var logged struct {
			Loss float32 `json:"loss"`
		}
		r.requireNoError(json.Unmarshal([]byte(line), &logged))
		readLosses = append(readLosses, logged.Loss)
	}
	return readLosses
}

// assertRoundingDifference checks that two results differ by rounding, and no less: equal bits would
// mean that one device had made both.
func assertRoundingDifference(t *testing.T, description string, got, expected []float32) {
	t.Helper()
	if len(got) != len(expected) {
		t.Fatalf("%s: %d values, expected %d", description, len(got), len(expected))
	}
	var distance, length float64
	for i := range expected {
		distance, length = math.Hypot(distance, float64(got[i]-expected[i])), math.Hypot(length, float64(expected[i]))
	}
	t.Logf("%s: off by %.2g", description, distance/length)
	if !(distance > 0 && distance <= bf16Tolerance*length) {
		t.Errorf("%s: expected a difference above 0 and up to %v", description, bf16Tolerance)
	}
}

func TestCUDAMatchesCPU(t *testing.T) {
	dir := t.TempDir()
	gpu := testRun{t, dir, "gpu"}
	gpu.requireNoError(cudatest.Install())
	gpu.requireNoError(os.WriteFile(filepath.Join(dir, "every.toml"), []byte(allComponentsExperiment), 0o666))
	runDir, output := gpu.runOnDevice("auto")
	if !strings.Contains(output, "working on cuda:0") {
		t.Fatalf("device=auto selected no GPU:\n%s", output)
	}
	runs := runDir.Manifest.Runs

	t.Run("training", func(t *testing.T) {
		cpu, fresh := testRun{t, dir, "cpu"}, testRun{t, dir, "fresh"}
		cpu.runOnDevice("cpu")
		fresh.runOnDevice("cpu", "--set", "cache.dir=empty")
		for _, s := range slices.Concat(runs[0].Stages, runs[1].Stages) {
			assertRoundingDifference(t, "the losses of stage "+s.Name, gpu.readLosses(s.Training), cpu.readLosses(s.Training))
			if !slices.Equal(cpu.readLosses(s.Training), fresh.readLosses(s.Training)) {
				t.Errorf("stage %s: the GPU's cached features have changed the CPU's result", s.Name)
			}
		}
	})

	t.Run("decoding", func(t *testing.T) {
		cpu := gpu.copyWithout(t, "decode", "score")
		again, output := cpu.runOnDevice("cpu")
		if strings.Count(output, "trained already") != 5 {
			t.Errorf("the CPU did not reuse the GPU's checkpoints:\n%s", output)
		}
		for _, run := range runs {
			id := run.Evals[0].Decoding
			texts, latents := cpu.readResponses(runDir, id)
			expectedTexts, expectedLatents := cpu.readResponses(again, id)
			if !slices.Equal(texts, expectedTexts) {
				t.Errorf("%s responds %q, and on the CPU %q", run.Name, texts, expectedTexts)
			}
			assertRoundingDifference(t, "the latents of "+run.Name, latents, expectedLatents)
		}
	})

	for _, device := range []string{"cpu", "cuda"} {
		t.Run("resuming-on-"+device, func(t *testing.T) {
			stage := runs[0].Stages[0].Training
			resumed := gpu.copyWithout(t, "train/"+stage+"/done.json", "train/"+stage+"/snapshot-12.safetensors")
			if _, output := resumed.runOnDevice(device); !strings.Contains(output, "resuming after step 6") {
				t.Errorf("it did not resume:\n%s", output)
			}
			if got, expected := resumed.readLosses(stage), gpu.readLosses(stage); device == "cpu" {
				assertRoundingDifference(t, "the losses", got, expected)
			} else if !slices.Equal(got, expected) {
				t.Errorf("the losses are %v, and without an interruption %v", got, expected)
			}
		})
	}

	t.Run("encode", func(t *testing.T) {
		r, rgb := testRun{T: t, dir: dir}, picture.New(32, 32)
		for i := range rgb.Pix {
			rgb.Pix[i] = uint8(i * i)
		}
		r.requireNoError(os.WriteFile(filepath.Join(dir, "a.png"), rgb.PNG(), 0o666))
		for _, plugin := range []string{"siglip2", "clip", "qwenvit"} {
			assertRoundingDifference(t, "the features of "+plugin, r.encodeImage(plugin, "cuda"), r.encodeImage(plugin, "cpu"))
		}
	})
}

func TestCUDAWithoutVisibleDevice(t *testing.T) {
	r := testRun{t, t.TempDir(), "out"}
	r.requireNoError(cudatest.Install())
	r.requireNoError(os.WriteFile(filepath.Join(r.dir, "every.toml"), []byte(allComponentsExperiment), 0o666))
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	cmd := exec.CommandContext(t.Context(), "sketchlab", "run", "every.toml", "--set", "device=cuda")
	cmd.Dir = r.dir
	output, err := cmd.CombinedOutput()
	if left, _ := os.ReadDir(r.dir); err == nil || !strings.Contains(string(output), "finds no GPU") || len(left) > 1 {
		t.Errorf("got %v, the files %v and %q", err, left, output)
	}
	if _, output := r.runOnDevice("auto", "--only", "skila"); !strings.Contains(output, "working on the CPU") {
		t.Errorf("auto printed %q", output)
	}
}

// readResponses returns the texts and the latents of a decoding, by item.
func (r testRun) readResponses(runDir *rundir.Reader, id string) (texts []string, latents []float32) {
	predictions, err := runDir.ReadPredictions(id)
	r.requireNoError(err)
	slices.SortFunc(predictions, func(a, b rundir.Prediction) int { return a.Index - b.Index })
	for _, p := range predictions {
		texts = append(texts, p.Text)
		for _, span := range p.Spans {
			matrix, err := runDir.ReadLatents(id, span)
			r.requireNoError(err)
			latents = append(latents, matrix.Data...)
		}
	}
	return texts, latents
}

func (r testRun) encodeImage(plugin, device string) []float32 {
	r.runSketchlab("encode", "--device", device, "--plugin", plugin, "--source", "builtin:tiny", "--out", "a.safetensors", "a.png")
	file, err := weights.OpenFile(filepath.Join(r.dir, "a.safetensors"))
	r.requireNoError(err)
	defer file.Close()
	features, err := file.Tensor("features")
	r.requireNoError(err)
	return features.Float32s()
}

//go:build python

package parity

import (
	"cmp"
	"encoding/json/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sketchlab/core"
	"sketchlab/encoders/clip"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

func runPython(t *testing.T, script string, args ...string) {
	python := cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3")
	args = append([]string{"-B", "../../scripts/golden/" + script}, args...)
	if output, err := exec.CommandContext(t.Context(), python, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestPickledCLIPGivesTheSameFeatures(t *testing.T) {
	source, pickled := filepath.Join(checkpoints, "clip"), t.TempDir()
	runPython(t, "models_pickle.py", source, pickled)
	encoder := configurePlugin[plugins.Encoder](clip.Plugin, plugins.Options{"source": pickled})
	checkEncoder(t, encoder, readGolden(t, source), "16x16", "23x16")
}

// An exportJob is a task for models_export.py, and the model that it should equal.
type exportJob struct {
	Model   string `json:"model"`
	Adapter string `json:"adapter"`
	Rows    int    `json:"rows"`
	Text    string `json:"text"`
	Out     string `json:"out"`

	name     string
	backbone *backbone.Backbone
	trained  *core.Model
}

func TestTransformersAndPEFTLoadExports(t *testing.T) {
	var jobs []exportJob
	for name, c := range exportCases {
		b, model := c.trainModel(t)
		job := exportJob{Model: t.TempDir(), Rows: b.Language.Config.VocabSize, Text: specialTokenText, Out: t.TempDir(), name: name, backbone: b, trained: model}
		err := b.Export(t.Context(), job.Model, backbone.ExportOptions{SketchTokens: 5})
		jobs = append(jobs, job)
		if c.rank > 0 && c.source != backbone.Tiny {
			job.name, job.Model, job.Adapter, job.Out = name+" as an adapter", c.dir(), t.TempDir(), t.TempDir()
			jobs = append(jobs, job)
			err = cmp.Or(err, b.ExportAdapter(t.Context(), job.Adapter, job.Model, backbone.ExportOptions{}))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	runPython(t, "models_export.py", string(must(json.Marshal(jobs))))
	for _, job := range jobs {
		t.Run(job.name, func(t *testing.T) {
			g, text := readGolden(t, job.Out), encodeSpecialTokenText(job.backbone)
			checkBackbone(t, job.backbone, job.trained, g)
			assertClose(t, "logits", computeLastLogits(job.trained, plugins.Sequence{text}, text.Len()), g.readTensor("logits"))
		})
	}
}

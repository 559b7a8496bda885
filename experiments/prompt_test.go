package experiments

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/device"
	"sketchlab/engine/picture"
	"sketchlab/experiments/config"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// forEachBackbone calls test with a small checkpoint of each family, and its tower.
func forEachBackbone(t *testing.T, test func(*testing.T, *model.Model, backbone.Tower)) {
	f := newFixture(t, t.TempDir())
	for _, name := range []string{"qwen-4", "smolvlm", "gemma-4"} {
		t.Run(name, func(t *testing.T) {
			m, err := f.session.loadStandalone(t.Context(), filepath.Join("../testdata/models", name), device.Device{})
			requireNoError(t, err)
			defer m.Close()
			tower, err := m.GetTower(config.ImageTokenLimits{})
			requireNoError(t, err)
			test(t, m, tower)
		})
	}
}

func TestInferredShapesGiveSamePromptAsFeatures(t *testing.T) {
	images := []*picture.RGB{picture.New(40, 24), picture.New(9, 70), picture.New(1, 1)}
	forEachBackbone(t, func(t *testing.T, m *model.Model, tower backbone.Tower) {
		buildPrompt := func(encode features.EncoderFunc) []int32 {
			encoded, err := encode(images)
			requireNoError(t, err)
			prompt, err := m.BuildPrompt(config.PromptTemplate{}, "Which?", encoded)
			requireNoError(t, err)
			return prompt.IDs()
		}
		if got, expected := buildPrompt(tower.InferShapes), buildPrompt(tower.Encode); !slices.Equal(got, expected) {
			t.Errorf("got the tokens %v, expected %v", got, expected)
		}
	})
}

func TestQuestionFirstPrecedesImages(t *testing.T) {
	forEachBackbone(t, func(t *testing.T, m *model.Model, tower backbone.Tower) {
		images, err := tower.InferShapes([]*picture.RGB{picture.New(40, 24), picture.New(24, 24)})
		requireNoError(t, err)
		for _, questionFirst := range []bool{false, true, false} {
			prompt, err := m.BuildPrompt(config.PromptTemplate{System: "Be exact.", QuestionFirst: questionFirst}, "Which?", images)
			requireNoError(t, err)
			opening := m.Backbone.Tokenizer.Decode(prompt[0].(*plugins.Text).IDs)
			whole := m.Backbone.Tokenizer.Decode(prompt.IDs())
			if strings.Contains(opening, "Which?") != questionFirst || strings.Count(whole, "Which?") != 1 || !strings.Contains(opening, "Be exact.") {
				t.Errorf("question_first = %v: got the prompt %q", questionFirst, whole)
			}
		}
	})
}

func TestSpecialTokenInQuestionIsPlainText(t *testing.T) {
	f := newFixture(t, t.TempDir())
	job := f.planJob("eval.prompt={question} <|image_pad|> <|sketch_start|>")
	s := f.openEvalSession(job, false)
	predictor, err := s.NewPredictor(t.Context(), job.Evals[0])
	requireNoError(t, err)
	request, _, err := predictor.PrepareItem(t.Context(), 0)
	requireNoError(t, err)
	imageTokenCount := 0
	for _, segment := range request.Prompt {
		if image, ok := segment.(*plugins.Picture); ok {
			imageTokenCount += image.Len()
		}
	}
	placeholder, _ := s.Model.Backbone.Tokenizer.ID("<|image_pad|>")
	special := slices.DeleteFunc(request.Prompt.IDs(), func(id int32) bool { return id != placeholder && !slices.Contains(s.Model.SpecialTokens, id) })
	if len(special) != imageTokenCount || imageTokenCount == 0 {
		t.Errorf("got %d special tokens, expected the image's %d", len(special), imageTokenCount)
	}
}

package experiments

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/core"
	"sketchlab/engine/device"
	"sketchlab/engine/picture"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/model"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Question is one user turn for [Generate].
type Question struct {
	Model      string // a directory, a Hub ID, a run or builtin:tiny
	ImagePaths []string
	Text       string
	MaxTokens  int    // counts latent steps too
	SketchDir  string // for the images that the model generates
	Device     string // auto, cpu or cuda; "" is auto
	// OnText, if set, receives the response's text as it is generated.
	OnText func(string)
}

// An Answer is a model's response. Its tokens show each latent step as the decoder's
// placeholder, and end with the stop token if that was reached.
type Answer struct {
	PromptTokens   []int32  `json:"prompt_tokens"`
	Tokens         []int32  `json:"tokens"`
	Text           string   `json:"text"`
	Sketches       []string `json:"sketches,omitempty"` // the paths of PNG files
	PrefillSeconds float64  `json:"prefill_seconds"`
	DecodeSeconds  float64  `json:"decode_seconds"`
}

// Generate decodes greedily. A run is prompted with the decoder, the template and the image
// limits that it was trained with.
func Generate(ctx context.Context, env Environment, q Question) (Answer, error) {
	s := newSession(env)
	defer s.close()
	placement, err := s.openDevice(cmp.Or(q.Device, device.Auto))
	if err != nil {
		return Answer{}, err
	}
	images := make([]*picture.RGB, len(q.ImagePaths))
	for i, path := range q.ImagePaths {
		if images[i], err = picture.Open(path); err != nil {
			return Answer{}, err
		}
	}
	m, err := s.loadStandalone(ctx, q.Model, placement.Device)
	if err != nil {
		return Answer{}, err
	}
	defer m.Close()
	encoded, err := encodeImages(ctx, m, images, q.ImagePaths)
	if err != nil {
		return Answer{}, err
	}
	prompt, err := m.BuildPrompt(m.Metadata.PromptTemplate, q.Text, encoded)
	if err != nil {
		return Answer{}, err
	}
	return generateAnswer(ctx, m, prompt, q)
}

// encodeImages bypasses the feature cache. Without images, the model needs no tower.
func encodeImages(ctx context.Context, m *model.Model, images []*picture.RGB, paths []string) (encoded []plugins.Features, err error) {
	if len(images) == 0 {
		return nil, nil
	}
	tower, err := m.GetTower(m.Metadata.ImageTokens)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		one, err := tower.Encode(images[i : i+1])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		encoded = append(encoded, one...)
	}
	return encoded, nil
}

func generateAnswer(ctx context.Context, m *model.Model, prompt plugins.Sequence, q Question) (Answer, error) {
	var text strings.Builder
	appendText := func(fragment string) {
		text.WriteString(fragment)
		if q.OnText != nil {
			q.OnText(fragment)
		}
	}
	hiddenTokens := slices.Clone(m.Backbone.StopTokens)
	if i := slices.Index(m.Method.Markers, plugins.PictureToken); i >= 0 {
		hiddenTokens = append(hiddenTokens, m.SpecialTokens[i])
	}
	detokenizer := m.Backbone.Tokenizer.NewStream()
	response, err := m.GenerateGreedy(ctx, core.Request{Prompt: prompt, MaxTokens: q.MaxTokens, OnToken: func(id int32) {
		if !slices.Contains(hiddenTokens, id) {
			appendText(detokenizer.Next(id))
		}
	}})
	appendText(detokenizer.Flush())
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{
		PromptTokens: prompt.IDs(), Tokens: response.Tokens, Text: text.String(),
		PrefillSeconds: response.PrefillTime.Seconds(), DecodeSeconds: response.DecodeTime.Seconds(),
	}
	sketches, err := m.RenderSpans(response.Spans)
	if err == nil {
		answer.Sketches, err = writeSketches(q.SketchDir, sketches)
	}
	return answer, err
}

// writeSketches gives each file the next unused number in dir, so that none is overwritten.
func writeSketches(dir string, sketches []*picture.RGB) (paths []string, err error) {
	number := 0
	for _, sketch := range sketches {
		if sketch == nil {
			continue
		}
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
		var path string
		for path == "" || files.Exists(path) {
			number++
			path = filepath.Join(dir, fmt.Sprintf("sketch-%d.png", number))
		}
		if err := os.WriteFile(path, sketch.PNG(), 0o666); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// Encode returns an encoder's features of the image at path.
func Encode(ctx context.Context, env Environment, spec registry.Spec, path string) (plugins.Features, error) {
	image, err := picture.Open(path)
	if err != nil {
		return plugins.Features{}, err
	}
	encoder, err := env.Plugins.StartEncoder(ctx, spec)
	if err != nil {
		return plugins.Features{}, err
	}
	defer encoder.Close()
	encoded, err := encoder.Encode([]*picture.RGB{image})
	if err != nil {
		return plugins.Features{}, fmt.Errorf("%s: %w", path, err)
	}
	return encoded[0], nil
}

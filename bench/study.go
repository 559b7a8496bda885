package main

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/experiments/rundir"
	"sketchlab/internal/randommodel"
	"sketchlab/tables"
)

// A study holds the parameters common to the workloads of "sketchlab run". They embed it, so that its
// JSON keys are inlined. sketchlab's time is its whole process, and PyTorch's excludes its imports.
//
// Random weights would give responses of any length. So the model is constructed to count
// down, through words that have a number and a letter. Each letter depends on
// the whole context, and the question's last word is the starting number.
type study struct {
	Model qwen
	Side  int // of a question's image, in pixels
	Items int
}

const (
	letters        = "abcd"
	questionTokens = 34 // on average
	experimentName = "experiment.toml"
	itemsName      = "items.jsonl"
)

var tags = []string{"<think>", "</think>", "<answer>", "</answer>"}

func (*study) scriptName() string { return "study_baseline.py" }

func formatWord(number, letter int) string { return fmt.Sprintf("[%d%c]", number, letters[letter]) }

// configureCountdown makes the model count down from any number up to highest, and then emit last.
// It returns the IDs of the highest number's words.
func (s *study) configureCountdown(highest int, last int32) []int32 {
	s.Model = withMinimalTemplate(s.Model, "")
	s.Model.SpecialTokens, s.Model.Words, s.Model.Transitions = skilaSpecialTokens, slices.Clone(tags), nil
	next := []int32{last}
	for number := 1; number <= highest; number++ {
		var ids []int32
		for letter := range len(letters) {
			ids = append(ids, int32(randommodel.FirstSpecialToken+len(skilaSpecialTokens)+len(s.Model.Words)))
			s.Model.Words = append(s.Model.Words, formatWord(number, letter))
		}
		s.Model.Transitions = append(s.Model.Transitions, randommodel.Transition{From: ids, To: next})
		next = ids
	}
	return next
}

// A row is a line of training data or of a benchmark.
type row struct {
	Question string   `json:"question"`
	Images   []string `json:"images"`
	Thoughts []string `json:"thoughts,omitempty"`
	Sketches []string `json:"sketches,omitempty"`
	Answer   string   `json:"answer"`
}

// generateText returns a random text whose length is within 25% of tokens.
func generateText(random *rand.Rand, tokens int) string {
	var b strings.Builder
	for range tokens - tokens/4 + random.IntN(tokens/2+1) {
		b.WriteByte(byte('a' + random.IntN(26)))
	}
	return b.String()
}

// generateRow returns a row with a new image, whose response counts down from number.
func (s *study) generateRow(dir, name string, random *rand.Rand, number int) (row, error) {
	r := row{Question: generateText(random, questionTokens-1) + formatWord(number, 0), Images: []string{name + ".png"}, Answer: "left"}
	return r, writeImage(filepath.Join(dir, r.Images[0]), s.Side, s.Side)
}

// writeItems writes the benchmark.
func (s *study) writeItems(dir string, number func(item int) int) (items []row, err error) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range s.Items {
		item, err := s.generateRow(dir, fmt.Sprint("item-", i), random, number(i))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, writeRows(filepath.Join(dir, itemsName), items)
}

func writeRows(path string, rows []row) error {
	var lines bytes.Buffer
	encoder := jsontext.NewEncoder(&lines)
	for _, r := range rows {
		if err := json.MarshalEncode(encoder, r); err != nil {
			return err
		}
	}
	return os.WriteFile(path, lines.Bytes(), 0o644)
}

// writeExperiment writes the model and an experiment on it.
func (s *study) writeExperiment(dir string, maxTokens int, rest string) error {
	file := fmt.Sprintf("model = { source = './%s', picture_tokens = [4, 5120] }\neval = [{ name = 'items', source = '%s', max_tokens = %d }]\n%s",
		modelName, itemsName, maxTokens, rest)
	return errors.Join(linkCheckpoint(dir, modelName, s.Model), os.WriteFile(filepath.Join(dir, experimentName), []byte(file), 0o644))
}

func (s *study) countImageTokens() int { return (s.Side / tokenSide) * (s.Side / tokenSide) }

// countPromptTokens includes the two special tokens around the image.
func (s *study) countPromptTokens() int { return s.countImageTokens() + 2 + questionTokens }

// runExperiment runs in a new run directory, and returns every step's loss and every response.
func (t *trial) runExperiment(ctx context.Context, overrides ...string) (r result, err error) {
	out := t.path("run")
	defer os.RemoveAll(out)
	args := []string{"run", t.path(experimentName), "--out", out, "--set", "device=" + t.harness.options.device}
	for _, override := range overrides {
		args = append(args, "--set", override)
	}
	_, seconds, err := t.timeCommand(ctx, args...)
	if err != nil {
		return r, err
	}
	dir, err := rundir.Open(out)
	if err != nil {
		return r, err
	}
	r.Seconds = []float64{seconds}
	for _, run := range dir.Manifest.Runs {
		for _, stage := range run.Stages {
			losses, err := readLosses(filepath.Join(dir.TrainingDir(stage.Training), "metrics.jsonl"))
			if err != nil {
				return r, err
			}
			r.Outputs = append(r.Outputs, losses...)
		}
		predictions, err := dir.ReadPredictions(run.Evals[0].Decoding)
		if err != nil {
			return r, err
		}
		for _, p := range predictions {
			r.Responses = append(r.Responses, fmt.Sprint(p.Tokens, " ", p.Text))
		}
	}
	return r, nil
}

func readLosses(path string) (losses []float64, err error) {
	lines, err := os.ReadFile(path)
	for line := range bytes.Lines(lines) {
		var values map[string]float64
		if err := json.Unmarshal(line, &values); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		losses = append(losses, values[tables.TextLoss], values[tables.LatentLoss])
	}
	return losses, err
}

package dataset

import (
	"bytes"
	"strings"

	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/jsonrow"
	"sketchlab/internal/score"
	"sketchlab/plugins"
)

var jsonlLayout = JSONLayout{
	Extensions:  []string{".jsonl", ".ndjson"},
	Format:      jsonrow.Lines,
	ParseSample: parseJSONLSample,
	ParseEntry:  parseJSONLEntry,
}

// The fields of a benchmark item and of a training sample, and whether each may be a list.
var (
	itemFields = map[string]bool{
		"id": false, "question": false, "hint": false, "category": false, "group": false,
		"images": true, "sketches": true, "options": true, "answer": true,
	}
	sampleFields = map[string]bool{
		"id": false, "question": false, "answer": false, "split": false, "images": true, "thoughts": true, "sketches": true,
	}
)

// parseJSONLSample interleaves the steps: thoughts[i] precedes sketches[i].
func parseJSONLSample(path string, line []byte) (Sample, error) {
	fields, err := jsonrow.ParseFields(line, sampleFields)
	if err != nil {
		return Sample{}, err
	}
	sample := Sample{Question: fields.GetText("question"), Answer: fields.GetTrimmed("answer")}
	thoughts := fields["thoughts"]
	sketchCount := len(fields["sketches"])
	for i := range max(len(thoughts), sketchCount) {
		if i < len(thoughts) {
			sample.Steps = AppendThought(sample.Steps, thoughts[i])
		}
		if i < sketchCount {
			sample.Steps = append(sample.Steps, plugins.Step{Sketch: true})
		}
	}
	if sample.Images, err = fields.OpenImages(path, "images"); err != nil {
		return sample, err
	}
	sample.Sketches, err = fields.OpenImages(path, "sketches")
	return sample, err
}

func parseJSONLEntry(path string, line []byte) (benchmark.Entry, error) {
	fields, err := jsonrow.ParseFields(line, itemFields)
	if err != nil {
		return benchmark.Entry{}, err
	}
	entry := benchmark.Entry{
		ID: fields.GetTrimmed("id"), Question: fields.GetText("question"), Hint: fields.GetText("hint"),
		Reference: score.Reference{Options: fields["options"], Category: fields.GetTrimmed("category"), Group: fields.GetTrimmed("group")},
	}
	answers := fields["answer"]
	for i, answer := range answers {
		answers[i] = strings.TrimSpace(answer)
	}
	if err := entry.SetAnswers(answers); err != nil {
		return entry, err
	}
	entry.HasNumberList = len(answers) > 1 && hasNumberList(line)
	if entry.Images, err = fields.OpenImages(path, "images"); err != nil {
		return entry, err
	}
	entry.Sketches, err = fields.OpenImages(path, "sketches")
	return entry, err
}

// hasNumberList reports whether the answer of a well-formed line is an array of numbers.
func hasNumberList(line []byte) bool {
	object, _ := jsonrow.ParseObject(line)
	for name, value := range object {
		if strings.EqualFold(strings.TrimSpace(name), "answer") {
			return !bytes.ContainsRune(value, '"')
		}
	}
	return false
}

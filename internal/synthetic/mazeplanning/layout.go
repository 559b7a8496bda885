package mazeplanning

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/jsonrow"
	"sketchlab/internal/dataset/textfile"
	"sketchlab/plugins"
)

// layout reads MazePlanning's published files, each a JSON array of records.
var layout = dataset.JSONLayout{
	Extensions:  []string{".json"},
	DefaultRule: Rule,
	Format:      jsonrow.NewArrayFormat("MazePlanning's records"),
	ParseSample: parseSample,
	ParseEntry:  parseEntry,
}

// Each imagePlaceholder in a record's NAME_text refers to the next path in its NAME_img.
const imagePlaceholder = "<image>"

var (
	recordFields = []string{"input_text", "input_img", "label_text", "label_img", "label_actions", "rl_label_img"}

	rolePattern   = regexp.MustCompile(`^\s*USER:|ASSISTANT:\s*$`) // the chat template adds its own roles
	answerPattern = regexp.MustCompile(`(?s)<answer>(.*?)</answer>`)
	sizePattern   = regexp.MustCompile(`size_(\d+)_(\d+)`) // in the path of the input image
)

// A record is an element of a file, with its input parsed.
type record struct {
	fields   jsonrow.Fields
	question string
	images   []picture.Source
}

func parseRecord(path string, data []byte) (record, error) {
	if !utf8.Valid(data) {
		return record{}, textfile.ErrEncoding
	}
	object, err := jsonrow.ParseObject(data)
	if err != nil || object["input_text"] == nil {
		return record{}, errors.New("a record of MazePlanning is an object with the field input_text")
	}
	fields := jsonrow.Fields{}
	for _, name := range recordFields {
		if value, ok := object[name]; ok {
			if fields[name], err = jsonrow.ParseStrings(value, !strings.HasSuffix(name, "_text")); err != nil {
				return record{}, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	texts, images, err := splitInterleaved(fields, path, "input")
	if err != nil {
		return record{}, err
	}
	question := rolePattern.ReplaceAllString(dataset.JoinAroundPlaceholders(texts), "")
	return record{fields, strings.TrimSpace(question), images}, nil
}

// splitInterleaved returns the n images of a record's "input" or "label", and the n+1
// texts around them.
func splitInterleaved(fields jsonrow.Fields, path, prefix string) ([]string, []picture.Source, error) {
	texts := strings.Split(fields.GetText(prefix+"_text"), imagePlaceholder)
	if pathCount := len(fields[prefix+"_img"]); pathCount != len(texts)-1 {
		return nil, nil, fmt.Errorf("%s_text has %d %s placeholders, and %[1]s_img has %[4]d paths", prefix, len(texts)-1, imagePlaceholder, pathCount)
	}
	images, err := fields.OpenImages(path, prefix+"_img")
	return texts, images, err
}

func (r record) formatReferenceActions() string {
	return cmp.Or(joinActions(r.fields["label_actions"]), joinActions(parseActions(r.fields.GetText("label_text"))))
}

func parseSample(path string, data []byte) (dataset.Sample, error) {
	r, err := parseRecord(path, data)
	if err != nil {
		return dataset.Sample{}, err
	}
	texts, sketches, err := splitInterleaved(r.fields, path, "label")
	if err != nil {
		return dataset.Sample{}, err
	}
	sample := dataset.Sample{Question: r.question, Images: r.images, Sketches: sketches, Answer: r.formatReferenceActions()}
	for i, text := range texts {
		sample.Steps = dataset.AppendThought(sample.Steps, answerPattern.ReplaceAllString(text, ""))
		if i < len(sketches) {
			sample.Steps = append(sample.Steps, plugins.Step{Sketch: true})
		}
	}
	if match := answerPattern.FindStringSubmatch(r.fields.GetText("label_text")); match != nil {
		sample.Answer = strings.TrimSpace(match[1])
	}
	return sample, nil
}

func parseEntry(path string, data []byte) (benchmark.Entry, error) {
	r, err := parseRecord(path, data)
	if err != nil {
		return benchmark.Entry{}, err
	}
	entry := benchmark.Entry{Question: r.question, Images: r.images}
	if r.question == "" || len(r.images) == 0 {
		return entry, errors.New("input_text must have a question and the maze's " + imagePlaceholder)
	}
	answer := r.formatReferenceActions()
	if answer == "" {
		return entry, errors.New("neither label_actions nor label_text has any actions")
	}
	entry.Reference.Answers = []string{answer}
	if size := sizePattern.FindStringSubmatch(r.fields["input_img"][0]); size != nil {
		entry.Reference.Category = size[1] + "x" + size[2]
	}
	sketchField := "rl_label_img"
	if len(r.fields[sketchField]) == 0 {
		sketchField = "label_img"
	}
	entry.Sketches, err = r.fields.OpenImages(path, sketchField)
	return entry, err
}

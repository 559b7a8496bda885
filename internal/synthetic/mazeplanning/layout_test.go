package mazeplanning

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
	"sketchlab/internal/mutate"
	"sketchlab/internal/score"
	"sketchlab/plugins"
)

const recordsJSON = `[
 {"input_text": "USER: Solve <image> this. ASSISTANT:", "input_img": ["size_3_4/../1.png"], "total_step": 0,
  "label_text": "In. <actions>go forward</actions><image>\n<actions>turn left, go forward</actions><image> Out. <answer>yes</answer>",
  "label_img": ["2.png", "3.png"]},
 {"input_text": "<image>Solve.", "input_img": ["1.png"], "label_actions": ["go forward", "turn left"], "rl_label_img": ["3.png"]},
 {"input_text": "<image>Solve.", "input_img": ["1.png"], "label_actions": ["go forward"]}
]`

func newGrayImage(width, height int, level uint8) *picture.RGB {
	gray := picture.New(width, height)
	copy(gray.Pix, bytes.Repeat([]byte{level}, len(gray.Pix)))
	return gray
}

// writeRecords writes a.json, and N.png with the gray level N for N from 1 to 3.
func writeRecords(t *testing.T, text string) (path string) {
	t.Helper()
	dir := t.TempDir()
	files := map[string][]byte{"a.json": []byte(text)}
	for level := uint8(1); level <= 3; level++ {
		files[fmt.Sprintf("%d.png", level)] = newGrayImage(1, 1, level).PNG()
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "a.json")
}

func decodeGrayLevels(t *testing.T, sources []picture.Source) []int {
	t.Helper()
	var levels []int
	for _, source := range sources {
		decoded, err := source.Decode()
		if err != nil {
			t.Fatal(err)
		}
		levels = append(levels, int(decoded.Pix[0]))
	}
	return levels
}

func TestLayoutReadsSamples(t *testing.T) {
	path := writeRecords(t, "\ufeff"+strings.ReplaceAll(recordsJSON, "\n", "\r\n"))
	samples, _, err := dataset.Open(t.Context(), path, dataset.Options{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer samples.Close()
	sample, _ := samples.At(0)
	expectedSteps := []plugins.Step{
		{Thought: "In. <actions>go forward</actions>"}, {Sketch: true},
		{Thought: "<actions>turn left, go forward</actions>"}, {Sketch: true}, {Thought: "Out."},
	}
	levels := decodeGrayLevels(t, slices.Concat(sample.Images, sample.Sketches))
	if sample.Question != "Solve this." || !slices.Equal(sample.Steps, expectedSteps) || sample.Answer != "yes" || !slices.Equal(levels, []int{1, 2, 3}) {
		t.Errorf("got %+v with gray levels %v, expected the first record", sample, levels)
	}
}

func TestLayoutReadsItems(t *testing.T) {
	items, err := dataset.OpenBenchmark(writeRecords(t, "\ufeff"+strings.ReplaceAll(recordsJSON, "\n", "\r\n")), dataset.BenchmarkOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer items.Close()
	for i, expected := range []struct {
		actions, size string
		sketchLevels  []int
	}{{"go forward, turn left, go forward", "3x4", []int{2, 3}}, {"go forward, turn left", "", []int{3}}, {"go forward", "", nil}} {
		item, _ := items.At(i)
		if items.Rule() != Rule || !reflect.DeepEqual(item.Reference, score.Reference{Answers: []string{expected.actions}, Category: expected.size}) ||
			!slices.Equal(decodeGrayLevels(t, item.Sketches), expected.sketchLevels) {
			t.Errorf("item %d: got %+v, expected %+v", i, item, expected)
		}
	}
}

func TestLayoutRejectsInvalidFiles(t *testing.T) {
	for text, expected := range map[string]string{
		`{"question": "q"}`:                         "must be an array",
		`[{"question": "q"}]`:                       "a.json, record 1: a record of MazePlanning",
		`[{"input_text": "<image>"}]`:               "input_text has 1 <image> placeholders, and input_img has 0 paths",
		recordsJSON[:len(recordsJSON)-9]:            "a.json, record 3: unexpected EOF",
		recordsJSON + recordsJSON:                   "more after the end",
		strings.TrimSuffix(recordsJSON, "]"):        "may be truncated",
		`[{"input_text": "q", "label_actions": 1}]`: "the maze's <image>",
	} {
		_, err := dataset.OpenBenchmark(writeRecords(t, text), dataset.BenchmarkOptions{})
		assertErrorContains(t, err, expected)
	}
}

func FuzzLayout(f *testing.F) {
	for _, removed := range []string{"/../", "size_3_4/../"} {
		for _, mutated := range mutate.Generate(strings.ReplaceAll(recordsJSON, removed, ""), 100) {
			f.Add(mutated)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ReplaceAll(text, "</", ""), "/") {
			t.Skip("a path could refer to a file outside the test's directory")
		}
		path := writeRecords(t, text)
		if items, err := dataset.OpenBenchmark(path, dataset.BenchmarkOptions{}); err != nil {
			assertErrorContains(t, err, "a.json")
		} else if item, _ := items.At(0); item.Prompt == "" || len(item.Reference.Answers) == 0 {
			t.Errorf("got %+v, expected a prompt and an answer", item)
		}
		samples, _, err := dataset.Open(t.Context(), path, dataset.Options{SkipBadRows: true}, nil)
		if err != nil {
			assertErrorContains(t, err, "a.json")
			return
		}
		defer samples.Close()
		for i := range samples.Len() {
			sample, err := samples.At(i)
			sketchSteps := slices.DeleteFunc(slices.Clone(sample.Steps), func(step plugins.Step) bool { return !step.Sketch })
			if err != nil || sample.Answer == "" || len(sketchSteps) != len(sample.Sketches) {
				t.Errorf("got %+v, %v; expected an answer, and a sketch for each sketch step", sample, err)
			}
		}
	})
}

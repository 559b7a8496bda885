package dataset

import (
	"crypto/sha1"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/score"
	"sketchlab/plugins"
)

const trainingJSONL = `{"question": "q <image>", "images": "1.png", "thoughts": ["a", "", "b"], "sketches": ["2.png", "3.png"], "answer": 4}
{"id": 7, "question": "r", "answer": "s", "metadata": {}}
`

func TestOpenReadsJSONLSamples(t *testing.T) {
	clean, _ := openSamples(t, writeWithImages(t, "a.jsonl", trainingJSONL), Options{})
	for name, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(trainingJSONL, "\n", "\r\n"),
		"blank rows":       "\n" + strings.ReplaceAll(trainingJSONL, "\n", "\n \t\n"),
		"field case":       strings.NewReplacer("question", "Question", "metadata", "METADATA").Replace(trainingJSONL),
		"no final newline": strings.TrimSpace(trainingJSONL),
	} {
		samples, _ := openSamples(t, filepath.Dir(writeWithImages(t, "A.JSONL", text)), Options{})
		s, err := samples.At(0)
		steps := []plugins.Step{{Thought: "a"}, {Sketch: true}, {Sketch: true}, {Thought: "b"}}
		if err != nil || s.Question != "q <image>" || !slices.Equal(s.Steps, steps) || !slices.Equal(listAnswers(t, samples), []string{"4", "s"}) ||
			!slices.Equal(decodeGrayLevels(t, slices.Concat(s.Images, s.Sketches)), []int{1, 2, 3}) || samples.Fingerprint() != clean.Fingerprint() {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
	path := writeWithImages(t, "a.jsonl", trainingJSONL)
	writeFile(t, imagefile.ResolvePath(path, "3.png"), encodeGrayPixel(9))
	if other, _ := openSamples(t, path, Options{}); other.Fingerprint() == clean.Fingerprint() {
		t.Error("the fingerprint ignores a changed image")
	}
}

func TestInvalidRowErrorHasLocation(t *testing.T) {
	for row, expected := range map[string]string{
		`My training data`:                           "each line must be one JSON object",
		`{"question": "q"}`:                          "the answer is empty",
		`{"answer": "a"}`:                            "the question is empty",
		`{"answer": "a", "Answer": "b"}`:             `two fields are named "answer"`,
		`{"question": "q", "sketch": "1.png"}`:       `unknown field "sketch"`,
		`{"answer": "a", "images": "gone.png"}`:      "images: open ",
		`{"answer": "a", "sketches": ["a.jsonl"]}`:   "sketches: ",
		"{\"question\": \"caf\xe9\", \"answer\": 1}": "the text is not UTF-8",
	} {
		path := writeWithImages(t, "a.jsonl", trainingJSONL+"\n"+row)
		_, _, err := Open(t.Context(), path, Options{}, nil)
		assertError(t, err, "a.jsonl:4: "+expected)
		if s, skipped := openSamples(t, path, Options{SkipBadRows: true}); s.Len() != 2 || len(skipped) != 1 || skipped[0].Error() != err.Error() {
			t.Errorf("%s: kept %d rows and skipped %v", row, s.Len(), skipped)
		}
	}
}

func TestOpenDownloadsFromHub(t *testing.T) {
	files := map[string]string{
		"a.jsonl": trainingJSONL, "1.png": string(encodeGrayPixel(1)), "2.png": string(encodeGrayPixel(2)), "3.png": string(encodeGrayPixel(3)), "film.mp4": "",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name := filepath.Base(r.URL.Path); {
		case strings.Contains(r.URL.Path, "/revision/"):
			fmt.Fprintf(w, `{"sha": %q}`, strings.Repeat("a", 40))
		case strings.Contains(r.URL.Path, "/tree/"):
			var listing []map[string]any
			for name, data := range files {
				id := fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data)))
				listing = append(listing, map[string]any{"type": "file", "path": name, "size": len(data), "oid": id})
			}
			_ = json.MarshalWrite(w, listing)
		case name == "film.mp4":
			t.Error("the unused file film.mp4 was fetched")
		default:
			fmt.Fprint(w, files[name])
		}
	}))
	defer server.Close()
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HOME": t.TempDir(), "HF_HUB_CACHE": t.TempDir(), "HF_TOKEN": ""} {
		t.Setenv(name, value)
	}
	for _, offline := range []string{"0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		samples, _ := openSamples(t, "someone/sketches", Options{})
		if s, _ := samples.At(0); !slices.Equal(decodeGrayLevels(t, s.Sketches), []int{2, 3}) {
			t.Errorf("got %+v", s)
		}
	}
}

func TestTagsAreRemoved(t *testing.T) {
	for _, test := range []struct {
		thought, answer  string
		expectedThoughts []string
	}{
		{"a < b", "<answer> 7 </answer>", []string{"a < b"}},
		{"<think>a</think>", "<ANSWER>7</ANSWER>\n", []string{"a"}},
		{"<think>a</think>\n<think>b</think><answer>7</answer>", "7", []string{"a", "b"}},
		{"", "<think>a</think>\n<answer>7</answer>", []string{"a"}},
		{"a", "<think>b</think> 7", []string{"a", "b"}},
		{"", "So it is <answer>7</answer>.", []string{"So it is"}},
	} {
		var expected []plugins.Step
		for _, thought := range test.expectedThoughts {
			expected = append(expected, plugins.Step{Thought: thought})
		}
		dir := t.TempDir()
		for _, path := range []string{
			writeFile(t, filepath.Join(dir, "a.jsonl"), fmt.Sprintf(`{"question": "q", "thoughts": [%q], "answer": %q}`, test.thought, test.answer)),
			writeRows(t, filepath.Join(dir, "a.parquet"), testRow{Question: "q", Trace: test.thought, Answer: test.answer}),
		} {
			samples, _ := openSamples(t, path, Options{})
			if s, err := samples.At(0); err != nil || s.Answer != "7" || !slices.Equal(s.Steps, expected) {
				t.Errorf("%s: %+v gives %+v, %v", path, test, s, err)
			}
		}
	}
	for answer, expected := range map[string]string{
		"<answer>7": "unbalanced", "<answer>1</answer><answer>2</answer>": "repeated", "<answer></answer>": "is empty",
	} {
		path := writeRows(t, filepath.Join(t.TempDir(), "a.parquet"), testRow{Question: "q", Answer: answer})
		_, _, err := Open(t.Context(), path, Options{}, nil)
		assertError(t, err, expected)
	}
}

func TestIOErrorsDifferFromCorruptContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.png")
	truncated := encodeGrayPixel(1)[:len(encodeGrayPixel(1))-20]
	source, err := imagefile.Open(writeFile(t, path, truncated))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := source.Decode(); err == nil || errors.Is(err, ErrUnreadable) {
		t.Errorf("a corrupt image gives %v", err)
	}
	writeFile(t, path, "")
	if _, err := source.Decode(); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a changed file gives %v", err)
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if _, err := source.Decode(); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a deleted file gives %v", err)
	}
	for errno, expected := range map[syscall.Errno]bool{syscall.ENOENT: true, syscall.EIO: false, syscall.EACCES: false, syscall.ESTALE: false} {
		if got := (Options{SkipBadRows: true}).shouldSkipRow(&fs.PathError{Err: errno}); got != expected {
			t.Errorf("%v skips a row: %v", errno, got)
		}
	}
}

func TestRegisteredLayoutReadsJSONArray(t *testing.T) {
	const text = "\ufeff" + `[{"question": "q", "answer": "a"}, {"question": "r", "answer": "b"}]`
	path := writeFile(t, filepath.Join(t.TempDir(), "a.records"), text)
	samples, _ := openSamples(t, filepath.Dir(path), Options{})
	if got := listAnswers(t, samples); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got answers %q, expected a and b", got)
	}
	if items, _ := openItems(t, path, BenchmarkOptions{}); items.Rule() != score.ShortAnswer || items.Len() != 2 {
		t.Errorf("got %d items with rule %q, expected 2 with the layout's default rule", items.Len(), items.Rule())
	}
	for invalid, expected := range map[string]string{
		`{"question": "q"}`: "must be an array of test records",
		text[:len(text)-9]:  "a.records, record 2: unexpected EOF; the file may be truncated",
		text + "[]":         "more after the end",
	} {
		_, err := OpenBenchmark(writeFile(t, path, invalid), BenchmarkOptions{})
		assertError(t, err, expected)
	}
}

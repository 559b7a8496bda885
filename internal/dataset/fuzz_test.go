package dataset

import (
	"strings"
	"testing"

	"sketchlab/internal/mutate"
)

// fuzzFile asserts that any file is either read completely or rejected with an error that names it.
func fuzzFile(f *testing.F, name string, seeds ...string) {
	for _, seed := range seeds {
		for _, mutated := range mutate.Generate(seed, 100) {
			f.Add(mutated)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ReplaceAll(text, "</", ""), "/") {
			t.Skip("a path could refer to a file outside the test's directory")
		}
		path := writeWithImages(t, name, text)
		if items, err := OpenBenchmark(path, BenchmarkOptions{}); err != nil {
			assertNamesFile(t, err, name)
		} else if item, _ := items.At(0); item.Prompt == "" || len(item.Reference.Answers) == 0 {
			t.Errorf("got %+v", item)
		}
		samples, _, err := Open(t.Context(), path, Options{SkipBadRows: true}, nil)
		if err != nil {
			assertNamesFile(t, err, name)
			return
		}
		defer samples.Close()
		for i := range samples.Len() {
			s, err := samples.At(i)
			sketches := 0
			for _, step := range s.Steps {
				if step.Sketch {
					sketches++
				}
			}
			if err != nil || s.Answer == "" || sketches != len(s.Sketches) {
				t.Errorf("got %+v, %v", s, err)
			}
		}
	})
}

func assertNamesFile(t *testing.T, err error, name string) {
	t.Helper()
	if !strings.Contains(err.Error(), name) {
		t.Errorf("%v does not name %s", err, name)
	}
}

func FuzzTSV(f *testing.F) {
	fuzzFile(f, "a.tsv", strings.ReplaceAll(choiceTSV, "|", "\t"),
		"index\tquestion\tmulti-choice options\tanswer\timage_path\n1\tq\t['(A) a', '(B) b']\tB\t['1.png']\n")
}

func FuzzJSONL(f *testing.F) {
	fuzzFile(f, "a.jsonl", trainingJSONL, `{"question": "q", "images": ["1.png"], "options": ["a", null], "answer": ["A"]}`)
}

func FuzzPlaceholders(f *testing.F) {
	for _, mutated := range mutate.Generate("a <image_start>[problem_image_1]<image_end> b<image_start>[x]<image_end>", 200) {
		f.Add(mutated)
	}
	f.Fuzz(func(t *testing.T, text string) {
		texts, columns := splitAtPlaceholders([]byte(text))
		whole := texts[0]
		for i, column := range columns {
			whole += "<image_start>[" + column + "]<image_end>" + texts[i+1]
		}
		if whole != text || len(JoinAroundPlaceholders(texts)) > len(text) {
			t.Errorf("%q splits into %q and %q", text, texts, columns)
		}
	})
}

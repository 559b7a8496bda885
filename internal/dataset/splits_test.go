package dataset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// writeNamedFiles writes JSONL files of one row, whose answer is the file's name.
func writeNamedFiles(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		writeFile(t, filepath.Join(dir, name+".jsonl"), fmt.Sprintf(`{"question": "q", "answer": %q}`, name))
	}
	return dir
}

func TestHeldOutFilesAreSkipped(t *testing.T) {
	for _, test := range []struct{ kept, heldOut []string }{
		{[]string{"train"}, []string{"test", "val", "valid", "dev", "eval", "testmini", "Validation", "held-out", "minival2014", "TEST_1"}},
		{[]string{"maze_train"}, []string{"maze_test", "mazeTest", "maze.dev", "train_val"}},
		{[]string{"contest", "devices", "interval", "latest"}, []string{"test"}},
		{[]string{"train/0"}, []string{"test/0", "train/val", "test/train-0", "val_seen/a/0"}},
		{[]string{"Chess/a", "Eye test/train", "Maze/train"}, []string{"Maze/test"}},
		{[]string{"a/train-00000-of-00001"}, []string{"a/ood-00000-of-00001", "b/challenge-00000-of-00001"}},
		{[]string{"part-00000-of-00002", "part-00001-of-00002"}, nil},
	} {
		samples, skipped := openSamples(t, writeNamedFiles(t, slices.Concat(test.kept, test.heldOut)...), Options{})
		if got := listAnswers(t, samples); !slices.Equal(got, test.kept) || len(skipped) != len(test.heldOut) {
			t.Errorf("trained on %q and skipped %v, expected %q", got, skipped, test.kept)
		}
	}
}

func TestAmbiguousSplitsAreRejected(t *testing.T) {
	for expected, names := range map[string][]string{
		"hard.jsonl is beside the train split train.jsonl":      {"train", "hard"},
		"ood/0.jsonl is beside the train split train/0.jsonl":   {"train/0", "ood/0"},
		"a/b.jsonl is beside the train split a/x_train.jsonl":   {"a/x_train", "a/b"},
		"has only held-out splits, such as testmini-0001.jsonl": {"testmini-0001", "val"},
	} {
		_, _, err := Open(t.Context(), writeNamedFiles(t, names...), Options{}, nil)
		assertError(t, err, expected)
	}
}

func TestDatasetCardAssignsSplits(t *testing.T) {
	dir := writeNamedFiles(t, "data/a1", "data/a2", "data/b", "data/deep/c", "other/d")
	writeFile(t, filepath.Join(dir, "README.md"), strings.ReplaceAll(`---
configs:
- config_name: default
  data_files:
  - {split: train, path: "data/a*"}
  - {split: validation, path: [data/b.jsonl]}
  - {split: hard, path: "**/c.jsonl"}
- config_name: other
  data_dir: other
  data_files: [{split: test, path: "[d-f].jsonl"}]
---
# Title`, "\n", "\r\n"))
	training, _ := openSamples(t, dir, Options{})
	validation, _ := openSamples(t, dir, Options{Validation: true})
	if got := slices.Concat(listAnswers(t, training), listAnswers(t, validation)); !slices.Equal(got, []string{"data/a1", "data/a2", "data/b"}) {
		t.Errorf("got %q", got)
	}
	writeFile(t, filepath.Join(dir, "README.md"), "---\nconfigs: [\n---")
	_, _, err := Open(t.Context(), dir, Options{}, nil)
	assertError(t, err, "README.md: reading the splits")
}

func TestOpenReadsExplicitFileAndValidationSplit(t *testing.T) {
	dir := writeNamedFiles(t, "train", "val", "test")
	explicit, _ := openSamples(t, filepath.Join(dir, "test.jsonl"), Options{})
	validation, _ := openSamples(t, dir, Options{Validation: true})
	if got := slices.Concat(listAnswers(t, explicit), listAnswers(t, validation)); !slices.Equal(got, []string{"test", "val"}) {
		t.Errorf("got %q", got)
	}
}

func TestSplitFieldSelectsRows(t *testing.T) {
	type splitRow struct {
		Question string `parquet:"Question"`
		Trace    string `parquet:"Text Reasoning Trace"`
		Answer   string `parquet:"Final Answer"`
		Split    string `parquet:"Split"`
	}
	writeSources := func(splits ...string) []string {
		var rows []splitRow
		var field, nested, records []string
		for _, split := range splits {
			rows = append(rows, splitRow{"q", "", "is " + split, split})
			field = append(field, fmt.Sprintf(`{"question": "q", "answer": "is %s", "split": %[1]q}`, split))
			nested = append(nested, fmt.Sprintf(`{"question": "q", "answer": "is %s", "metadata": {"split": %[1]q}}`, split))
			records = append(records, fmt.Sprintf(`{"question": "q", "answer": "is %s", "split": %[1]q}`, split))
		}
		dir := t.TempDir()
		return []string{
			writeRows(t, filepath.Join(dir, "a.parquet"), rows...),
			writeFile(t, filepath.Join(dir, "field.jsonl"), strings.Join(field, "\n")),
			writeFile(t, filepath.Join(dir, "nested.jsonl"), strings.Join(nested, "\n")),
			writeFile(t, filepath.Join(dir, "a.records"), "["+strings.Join(records, ",")+"]"),
		}
	}
	for _, path := range writeSources("Test", "train", "dev", "testmini") {
		training, skipped := openSamples(t, path, Options{})
		validation, _ := openSamples(t, path, Options{Validation: true})
		if got := slices.Concat(listAnswers(t, training), listAnswers(t, validation)); !slices.Equal(got, []string{"is train", "is dev"}) || len(skipped) != 3 {
			t.Errorf("%s: got %q and skipped %v", path, got, skipped)
		}
	}
	for expected, splits := range map[string][]string{`split = "hard" are beside`: {"train", "hard"}, "only rows of held-out splits": {"test"}} {
		for _, path := range writeSources(splits...) {
			_, _, err := Open(t.Context(), path, Options{}, nil)
			assertError(t, err, expected)
		}
	}
}

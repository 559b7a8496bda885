package dataset

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/textfile"
)

// Each file is a sparse 64 GiB, so a reader that looked for the row's end would fail.
func TestOversizedRowsAreRejectedEarly(t *testing.T) {
	for _, c := range []struct{ name, start, expected string }{
		{"a.tsv", "index", "a.tsv: the header: it is longer than the limit of 1 MiB"},
		{"a.tsv", "index\tquestion\tanswer\n1\tq\ta\n2\t", "a.tsv: the row after line 2: it is longer than the limit of 256 MiB"},
		{"a.jsonl", "\n{", "a.jsonl:2: the line is longer than the limit of 16 MiB"},
		{"a.records", `["` + strings.Repeat("x", textfile.MaxTextBytes), "a.records, record 1: it is longer than the limit of 16 MiB"},
	} {
		path := writeFile(t, filepath.Join(t.TempDir(), c.name), c.start)
		if err := os.Truncate(path, 64<<30); err != nil {
			t.Fatal(err)
		}
		_, err := OpenBenchmark(path, BenchmarkOptions{})
		assertError(t, err, c.expected)
		_, err = imagefile.Open(path)
		assertError(t, err, "more than the image size limit")
	}
	dir := t.TempDir()
	for expected, path := range map[string]string{
		"its footer is longer than":      writeFile(t, filepath.Join(dir, "a.parquet"), "PAR1\xff\xff\xff\xffPAR1"),
		"row 0: Question is longer than": writeRows(t, filepath.Join(dir, "b.parquet"), testRow{Question: strings.Repeat("x", textfile.MaxTextBytes+1), Answer: "a"}),
	} {
		_, _, err := Open(t.Context(), path, Options{}, nil)
		assertError(t, err, expected)
	}
}

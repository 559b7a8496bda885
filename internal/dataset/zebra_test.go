package dataset

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/parquet-go/parquet-go"

	"sketchlab/internal/dataset/parquetfile"
	"sketchlab/plugins"
)

type testCell struct {
	Bytes []byte `parquet:"bytes,optional"`
	Path  string `parquet:"path,optional"`
}

type testRow struct {
	Question  string    `parquet:"Question"`
	Trace     string    `parquet:"Text Reasoning Trace"`
	Answer    string    `parquet:"Final Answer"`
	Problem10 *testCell `parquet:"problem_image_10"`
	Problem2  *testCell `parquet:"problem_image_2"`
	Problem1  *testCell `parquet:"problem_image_1"`
	Sketch    *testCell `parquet:"reasoning_image_1"`
}

func writeRows[T any](t *testing.T, path string, rows ...T) string {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, path, file.Bytes())
}

func TestZebraReadsPyarrowEncodings(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.parquet")
	fingerprints := map[string]bool{}
	for _, path := range paths {
		for _, capacity := range []int{1, cellCacheBytes} {
			t.Run(fmt.Sprint(filepath.Base(path), " ", capacity), func(t *testing.T) {
				s, _ := openSamples(t, path, Options{})
				s.(*zebraSamples).cellCache = parquetfile.NewCellCache(capacity)
				fingerprints[s.Fingerprint()] = true
				var readers sync.WaitGroup
				for epoch := range 3 {
					readers.Go(func() {
						for _, i := range Shuffle(7, 1, epoch) {
							assertGoldenRow(t, s, i)
						}
					})
				}
				readers.Wait()
			})
		}
	}
	if len(fingerprints) != 1 {
		t.Errorf("the same rows have %d fingerprints", len(fingerprints))
	}
}

func assertGoldenRow(t *testing.T, s Samples, i int) {
	got, err := s.At(i)
	steps := []plugins.Step{{Thought: fmt.Sprintf("Look %d.", i)}, {Sketch: true}, {Thought: "Done."}}
	images := []int{i, 100 + i}
	if i%2 == 0 {
		steps = append(steps, plugins.Step{Sketch: true})
		images = append(images, 200+i)
	}
	if err != nil || got.Question != fmt.Sprintf("Why %d?", i) || got.Answer != fmt.Sprint(i) || !slices.Equal(got.Steps, steps) {
		t.Errorf("row %d = %+v, %v", i, got, err)
	}
	if got := decodeGrayLevels(t, slices.Concat(got.Images, got.Sketches)); !slices.Equal(got, images) {
		t.Errorf("row %d has images %v, expected %v", i, got, images)
	}
}

func TestZebraParsesImagesAndText(t *testing.T) {
	dir := t.TempDir()
	file := writeFile(t, filepath.Join(dir, "images/9.png"), encodeGrayPixel(9))
	path := writeRows(t, filepath.Join(dir, "a.parquet"), testRow{
		Question: "See <image_start>[problem_image_2]<image_end> now. \n", Answer: " 1\n",
		Trace:    "<image_start>[reasoning_image_1]<image_end>THOUGHT N: One.\nTHOUGHT 12: Two.",
		Problem1: &testCell{Bytes: encodeGrayPixel(1), Path: "gone.png"}, Problem2: &testCell{Bytes: encodeGrayPixel(2)}, Problem10: &testCell{Bytes: encodeGrayPixel(10)},
		Sketch: &testCell{Path: "images/9.png"},
	})
	s, _ := openSamples(t, path, Options{})
	got, _ := s.At(0)
	if steps := []plugins.Step{{Sketch: true}, {Thought: "One.\nTwo."}}; got.Question != "See now. \n" || got.Answer != "1" || !slices.Equal(got.Steps, steps) {
		t.Errorf("got %+v", got)
	}
	if got := decodeGrayLevels(t, slices.Concat(got.Images, got.Sketches)); !slices.Equal(got, []int{2, 1, 10, 9}) {
		t.Errorf("images = %v", got)
	}

	writeFile(t, file, encodeGrayPixel(8))
	_, err := got.Sketches[0].Decode()
	assertError(t, err, "a.parquet, row 0: reasoning_image_1: the image cannot be read: the file changed")
	if again, _ := openSamples(t, path, Options{}); again.Fingerprint() == s.Fingerprint() {
		t.Error("the fingerprint ignores a changed image")
	}
}

func TestZebraRejectsOrSkipsInvalidRows(t *testing.T) {
	const sketch = "<image_start>[reasoning_image_1]<image_end>"
	good := testRow{Question: "q", Answer: "good"}
	for expected, bad := range map[string]testRow{
		"Final Answer is empty":                   {Question: "q", Answer: " "},
		"Question is empty":                       {Answer: "a"},
		"Question is not UTF-8":                   {Question: "\xff", Answer: "a"},
		"reasoning_image_1: the image is missing": {Question: "q", Answer: "a", Trace: sketch},
		"reasoning_image_1: open ":                {Question: "q", Answer: "a", Trace: sketch, Sketch: &testCell{Path: "gone.png"}},
		"problem_image_1: not a PNG":              {Question: "q", Answer: "a", Problem1: &testCell{Bytes: []byte("text")}},
		`the placeholder "Question" names no`:     {Question: "<image_start>[Question]<image_end>", Answer: "a"},
	} {
		path := writeRows(t, filepath.Join(t.TempDir(), "a.parquet"), good, bad, good)
		_, _, err := Open(t.Context(), path, Options{}, nil)
		assertError(t, err, "a.parquet, row 1: "+expected)
		s, skipped := openSamples(t, path, Options{SkipBadRows: true})
		if last, _ := s.At(1); s.Len() != 2 || len(skipped) != 1 || skipped[0].Error() != err.Error() || !strings.HasSuffix(last.ID, "row 2") {
			t.Errorf("%s: kept %d rows and skipped %v", expected, s.Len(), skipped)
		}
	}
}

func TestZebraReadsDirectoryTree(t *testing.T) {
	dir, linkedDir := t.TempDir(), t.TempDir()
	for _, name := range []string{"b/train-1", "b/train-0", "3D - x/train-0", "a/train-3D", ".cache/train-0"} {
		writeRows(t, filepath.Join(dir, name+".parquet"), testRow{Question: "q", Answer: name})
	}
	writeFile(t, filepath.Join(dir, "README.md"), "")
	writeRows(t, filepath.Join(linkedDir, "train-0.parquet"), testRow{Question: "q", Answer: "linked"})
	if err := os.Symlink(linkedDir, filepath.Join(dir, "c")); err != nil {
		t.Fatal(err)
	}
	s, _ := openSamples(t, dir, Options{Exclude: []string{"3D"}})
	if got, expected := listAnswers(t, s), []string{"a/train-3D", "b/train-0", "b/train-1", "linked"}; !reflect.DeepEqual(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestZebraRejectsInvalidFiles(t *testing.T) {
	dir := t.TempDir()
	for expected, path := range map[string]string{
		"no such directory":             filepath.Join(dir, "gone"),
		"is no .parquet, .jsonl":        t.TempDir(),
		"not a complete parquet file":   writeFile(t, filepath.Join(dir, "pointer.parquet"), "version 1 of a large-file pointer"),
		`has no text column "Question"`: writeRows(t, filepath.Join(dir, "other.parquet"), testCell{}),
		"has no rows":                   writeRows[testRow](t, filepath.Join(dir, "empty.parquet")),
		"all 1 rows are bad":            writeRows(t, filepath.Join(dir, "bad.parquet"), testRow{}),
	} {
		_, _, err := Open(t.Context(), path, Options{SkipBadRows: true}, nil)
		assertError(t, err, expected)
	}
}

func TestZebraReportsCorruptFileWithoutPanic(t *testing.T) {
	data, err := os.ReadFile("testdata/snappy.parquet")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "a.parquet")
	for i := 0; i < len(data); i += 13 {
		mutated := bytes.Clone(data)
		mutated[i] ^= 0x15
		if s, _, err := Open(t.Context(), writeFile(t, path, mutated), Options{}, nil); err == nil {
			s.Close()
		} else {
			assertError(t, err, "a.parquet")
		}
	}
}

func TestMissingSketchIsOmitted(t *testing.T) {
	const trace = "a<image_start>[reasoning_image_2]<image_end>b<image_start>[reasoning_image_1]<image_end>"
	path := writeRows(t, filepath.Join(t.TempDir(), "a.parquet"),
		testRow{Question: "q", Trace: trace, Answer: "x", Sketch: &testCell{Bytes: encodeGrayPixel(5)}}, testRow{Question: "q", Trace: trace, Answer: "y"})
	samples, _ := openSamples(t, path, Options{OmitMissingSketches: true})
	steps := []plugins.Step{{Thought: "a"}, {Thought: "b"}, {Sketch: true}}
	for row, expectedLevels := range [][]int{{5}, nil} {
		s, err := samples.At(row)
		if err != nil || !slices.Equal(s.Steps, steps[:3-row]) || !slices.Equal(decodeGrayLevels(t, s.Sketches), expectedLevels) {
			t.Errorf("row %d is %+v, %v", row, s, err)
		}
	}
}

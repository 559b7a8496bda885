package dataset

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/jsonrow"
)

// A .records file is a JSON array of JSONL's rows. It exercises the registry and the array format.
func init() {
	RegisterJSONLayout(JSONLayout{
		Extensions: []string{".records"}, DefaultRule: "short-answer", Format: jsonrow.NewArrayFormat("test records"),
		ParseSample: parseJSONLSample, ParseEntry: parseJSONLEntry,
	})
}

// encodeGrayPixel returns an image file of one pixel with the given gray level.
func encodeGrayPixel(level uint8) []byte {
	return (&picture.RGB{Width: 1, Height: 1, Pix: []uint8{level, level, level}}).PNG()
}

func decodeGrayLevels(t *testing.T, sources []picture.Source) (out []int) {
	t.Helper()
	for _, source := range sources {
		p, err := source.Decode()
		if err != nil {
			t.Error(err)
			return nil
		}
		out = append(out, int(p.Pix[0]))
	}
	return out
}

func writeFile[T string | []byte](t *testing.T, path string, data T) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(data), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func assertError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, expected one line with %q", err, expected)
	}
}

func openSamples(t *testing.T, path string, o Options) (Samples, []error) {
	t.Helper()
	s, skipped, err := Open(t.Context(), path, o, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s, skipped
}

func listAnswers(t *testing.T, s Samples) (out []string) {
	t.Helper()
	for i := range s.Len() {
		sample, err := s.At(i)
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, sample.Answer)
	}
	return out
}

// writeWithImages writes a file in a new directory with the images 1.png to 3.png.
func writeWithImages(t *testing.T, name, text string) string {
	t.Helper()
	path := writeFile(t, filepath.Join(t.TempDir(), name), text)
	for level := range uint8(3) {
		writeFile(t, imagefile.ResolvePath(path, fmt.Sprintf("%d.png", level+1)), encodeGrayPixel(level+1))
	}
	return path
}

// writeTSV turns each | into a tab, and each @N into image N in base64.
func writeTSV(t *testing.T, name, text string) string {
	t.Helper()
	text = regexp.MustCompile(`@\d+`).ReplaceAllStringFunc(text, func(s string) string {
		level, _ := strconv.Atoi(s[1:])
		return base64.StdEncoding.EncodeToString(encodeGrayPixel(uint8(level)))
	})
	return writeFile(t, filepath.Join(t.TempDir(), name), strings.ReplaceAll(text, "|", "\t"))
}

func openItems(t *testing.T, path string, o BenchmarkOptions) (Items, []Item) {
	t.Helper()
	items, err := OpenBenchmark(path, o)
	if err != nil {
		t.Fatal(err)
	}
	all := make([]Item, items.Len())
	for i := range all {
		all[i], _ = items.At(i)
	}
	return items, all
}

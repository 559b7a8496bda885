package tables

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readPublishedText(t *testing.T, text string) ([]PublishedResult, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "published.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return ReadPublished(path)
}

func TestReadPublishedAcceptsCSVDialects(t *testing.T) {
	expected := []PublishedResult{{Variant: "LVR, 7B", Eval: "V*", Value: 81.7}, {Variant: "SkiLa", Eval: "MME", Metric: "perception", Value: 1708.9}}
	for name, text := range map[string]string{
		"clean":       "variant,eval,value,metric\n\"LVR, 7B\",V*,81.7,\nSkiLa,MME,1708.9,perception\n",
		"spreadsheet": "\uFEFFVariant,Eval,Value,Metric,,\r\n,,,,,\r\n\"LVR, 7B\",V*,81.7,,,\r\nSkiLa,MME,1708.9,perception,,\r\n,,,,,",
		"typed":       "\nvariant, eval, value, metric\n \"LVR, 7B\", V*, 81.7\nGPT-4v, V*, -\n\nSkiLa , MME, 1708.9, perception",
	} {
		if actual, err := readPublishedText(t, text); err != nil || !slices.Equal(actual, expected) {
			t.Errorf("%s: got %v, %v", name, actual, err)
		}
	}
}

func TestReadPublishedRejectsInvalidFiles(t *testing.T) {
	const header = "variant,eval,value\n"
	for text, expected := range map[string]string{
		"":                         "no published results",
		"variant,eval\n":           `line 1: the header has no column "value"`,
		"variant;eval;value\n":     "separated by commas",
		"variant,eval,value,eval":  `column "eval" appears twice`,
		header + "a,b,66,5\n":      "line 2: 4 cells, but the header has 3",
		header + "a,b,\"66,5\"\n":  `line 2: value "66,5" is not a plain number`,
		header + "a,b,NaN\n":       `line 2: value "NaN"`,
		header + ",b,1\n":          `line 2: variant="", eval="b"; both must be non-empty`,
		header + "a,b,1\n\na,b,2":  `line 4: "a" already has a result for eval "b" and metric "" on line 2`,
		header + "caf\xe9,b,1\n":   "save the file as UTF-8",
		header + "\"a,b,1\nc,d,2,": "line 2",
	} {
		if _, err := readPublishedText(t, text); err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "published.csv") {
			t.Errorf("%q: got %v, expected %q", text, err, expected)
		}
	}
}

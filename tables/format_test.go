package tables

import (
	"encoding/csv"
	"encoding/json/v2"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/tables/grid"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func renderComparison(t *testing.T, c *Comparison, format Format) string {
	t.Helper()
	var out strings.Builder
	if err := c.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWriteMatchesGoldenFiles(t *testing.T) {
	for _, test := range []struct {
		file   string
		study  Study
		format Format
	}{
		{"quickstart.txt", newQuickstartStudy(), Text},
		{"quickstart.md", newQuickstartStudy(), Markdown},
		{"quickstart.csv", newQuickstartStudy(), CSV},
		{"paper.txt", newPaperStudy(), Text},
		{"paper.tex", newPaperStudy(), LaTeX},
	} {
		actual := renderComparison(t, mustCompare(t, test.study), test.format)
		path := filepath.Join("testdata", test.file)
		if *update {
			if err := os.WriteFile(path, []byte(actual), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		expected, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(expected), actual); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", test.file, diff)
		}
		for line := range strings.SplitSeq(actual, "\n") {
			if test.format == Text && len([]rune(line)) > grid.MaxTextWidth {
				t.Errorf("%s: too wide: %s", test.file, line)
			}
		}
	}
}

func decodeJSONRows(t *testing.T, study Study) []map[string]any {
	t.Helper()
	var document struct {
		Rows []map[string]any `json:"rows"`
	}
	if err := json.Unmarshal([]byte(renderComparison(t, mustCompare(t, study), JSON)), &document); err != nil {
		t.Fatal(err)
	}
	return document.Rows
}

func TestJSONRowsAreOrderedAndBounded(t *testing.T) {
	var order []any
	for _, row := range decodeJSONRows(t, newQuickstartStudy()) {
		if !(row["low"].(float64) < row["value"].(float64) && row["value"].(float64) < row["high"].(float64)) {
			t.Errorf("the value is outside its interval: %v", row)
		}
		if row["variant"] == "skila" && row["eval"] == "maze" {
			order = append(order, row["metric"], row["intervention"], row["n"])
		}
	}
	expected := []any{
		"accuracy", nil, 300.0, "accuracy/long", nil, 100.0,
		"accuracy", "swap", 300.0, "accuracy/long", "swap", 100.0,
		"accuracy", "oracle", 300.0, "accuracy/long", "oracle", 100.0,
	}
	if diff := cmp.Diff(expected, order); diff != "" {
		t.Error(diff)
	}
	rows := decodeJSONRows(t, newPaperStudy())
	if last := rows[len(rows)-1]; last["variant"] != "SkiLa (published)" || last["published"] != true || last["low"] != nil {
		t.Errorf("published row: %v", last)
	}
}

const specialCharacters = "=a_b & 5% | <i>\n\x1b[2J\\x{$#}~^--é λ图*"

// newStudyWithName has the name everywhere that a user's text can appear.
func newStudyWithName(name string) Study {
	own, swap := newResult("", 0, 200), newResult("swap", 0, 100)
	own.Eval, swap.Eval = name, name
	own.Metrics[0].Name, swap.Metrics[0].Name = name, name
	own.Unparsed = 1
	a, b := newVariant(name, own, swap), newVariant("[b]", own)
	a.Group = name
	a.Settings = map[string]string{name: name}
	return Study{
		Name: name, Options: Options{Baseline: name, Settings: []string{name}}, Variants: []Variant{a, b, newVariant("*c", own)},
		Published: []PublishedResult{{Variant: name, Eval: name, Value: 1, Source: name}},
	}
}

func TestWriteEscapesNames(t *testing.T) {
	c, placeholder := mustCompare(t, newStudyWithName(specialCharacters)), mustCompare(t, newStudyWithName("NAME"))
	for format, escaped := range map[Format]string{
		Markdown: `=a\_b \& 5% \| \<i\>  \[2J\\x{\$\#}\~^--é λ图\*`,
		LaTeX: `=a\_b \& 5\% \textbar{} \textless{}i\textgreater{}  {[}2J\textbackslash{}x\{\$\#\}` +
			`\textasciitilde{}\textasciicircum{}-{}-\'{e} $\lambda$(U+56FE){*}`,
	} {
		if diff := cmp.Diff(strings.ReplaceAll(renderComparison(t, placeholder, format), "NAME", escaped), renderComparison(t, c, format)); diff != "" {
			t.Errorf("%s:\n%s", format, diff)
		}
	}
	if text := renderComparison(t, c, Text); strings.Contains(text, "\x1b") || !strings.Contains(text, grid.SanitizeLine(specialCharacters)) {
		t.Errorf("text:\n%s", text)
	}
	records, err := csv.NewReader(strings.NewReader(renderComparison(t, c, CSV))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if expected := "'" + specialCharacters; !cmp.Equal(records[1][:3], []string{expected, expected, expected}) {
		t.Errorf("csv: %q", records[1])
	}
	if actual := decodeJSONRows(t, newStudyWithName(specialCharacters))[0]["variant"]; actual != specialCharacters {
		t.Errorf("json: %q", actual)
	}
}

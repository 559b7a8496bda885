package tsv

import (
	"slices"
	"strconv"
	"testing"
	"unicode/utf8"

	"sketchlab/internal/mutate"
)

func TestParseStringOrListReadsPythonLists(t *testing.T) {
	for cell, expected := range map[string][]string{
		``:                            nil,
		`[]`:                          nil,
		`['a', "b's",]`:               {"a", "b's"},
		`['\'"\\\n\xe9\u20ac é', '']`: {"'\"\\\né€ é", ""},
		`['a\d']`:                     {`a\d`},
		`[1, 2]`:                      {"[1, 2]"},
		`['a' 'b']`:                   {"['a' 'b']"},
		`['a\`:                        {`['a\`},
	} {
		if got := parseStringOrList(cell); !slices.Equal(got, expected) {
			t.Errorf("%s gives %q, expected %q", cell, got, expected)
		}
	}
}

// Go quotes text with escapes that Python has too.
func FuzzPythonList(f *testing.F) {
	for _, mutated := range mutate.Generate(`['a', "b's",]`, 200) {
		f.Add(mutated)
	}
	f.Add("\\'\"\n€")
	f.Fuzz(func(t *testing.T, text string) {
		parseStringOrList(text)
		if got := parseStringOrList("[" + strconv.Quote(text) + ", 'b']"); utf8.ValidString(text) && !slices.Equal(got, []string{text, "b"}) {
			t.Errorf("%q is read back as %q", text, got)
		}
	})
}

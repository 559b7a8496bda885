//go:build latex

package tables

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"sketchlab/tables/grid"
)

// hasLaTeXEscape reports whether text is written without falling back to a code point.
func hasLaTeXEscape(t *testing.T, text string) bool {
	c := &Comparison{Tables: []grid.Table{{Title: text}}}
	return !strings.Contains(renderComparison(t, c, LaTeX), "(U+")
}

func TestLaTeXCompiles(t *testing.T) {
	var everyCharacter string
	for r := '!'; r <= '⋿'; r++ { // through the block of mathematical operators
		accented := string([]rune{'a', r, 'c', r, 'o', r})
		isAccent := unicode.Is(unicode.Mn, r)
		switch {
		case isAccent && slices.ContainsFunc([]rune("aco"), func(base rune) bool { return hasLaTeXEscape(t, string([]rune{base, r})) }):
			everyCharacter += accented
		case norm.NFD.IsNormalString(string(r)) && hasLaTeXEscape(t, string(r)):
			everyCharacter += string(r)
		}
	}
	unfinished := Study{Variants: []Variant{newVariant("a", Result{Eval: "maze"})}}
	var body string
	for _, study := range []Study{newQuickstartStudy(), newPaperStudy(), newStudyWithName(specialCharacters), newStudyWithName(everyCharacter), unfinished} {
		body += renderComparison(t, mustCompare(t, study), LaTeX) + "\\clearpage\n"
	}
	for _, packages := range []string{"booktabs", "booktabs,graphicx"} {
		t.Run(packages, func(t *testing.T) {
			dir := t.ArtifactDir()
			document := `\documentclass{article}\usepackage{` + packages + `}\begin{document}` + body + `\end{document}`
			if err := os.WriteFile(filepath.Join(dir, "tables.tex"), []byte(document), 0o666); err != nil {
				t.Fatal(err)
			}
			command := exec.Command("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex")
			command.Dir = dir
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("pdflatex: %v\n%s", err, output)
			}
		})
	}
}

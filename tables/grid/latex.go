package grid

import (
	"bufio"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxInlineColumns is the maximum number of columns that fit a page with intervals beside their values.
const maxInlineColumns = 2

// WriteLaTeX writes a booktabs table environment for each table, with notes below the first.
func WriteLaTeX(w *bufio.Writer, tables []Table, notes []string) {
	fmt.Fprintln(w, `% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit.`)
	for i, table := range tables {
		fmt.Fprintf(w, "\\begin{table}[htbp]\n\\centering\\small\n\\caption{%s}\\smallskip\n", escapeLaTeX(table.Title))
		fmt.Fprintln(w, `\providecommand{\resizebox}[3]{#3}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%`)
		writeTabular(w, table)
		fmt.Fprintln(w, "}")
		if i == 0 {
			fmt.Fprintln(w, `\par\smallskip\raggedright\footnotesize`)
			for _, note := range notes {
				fmt.Fprintln(w, escapeLaTeX(note)+`\par`)
			}
		}
		fmt.Fprintln(w, `\end{table}`)
	}
}

func writeTabular(w *bufio.Writer, table Table) {
	writeRow := func(cells []string) { fmt.Fprintln(w, strings.Join(cells, " & ")+` \\`) }
	labels, columns := len(table.Labels), len(table.Columns)
	fmt.Fprintf(w, "\\begin{tabular}{%s%s}\n\\toprule\n", strings.Repeat("l", labels), strings.Repeat("c", columns))

	groups := make([]string, labels)
	first := labels + 1
	var midrules string
	for _, group := range table.Groups() {
		groups = append(groups, fmt.Sprintf(`\multicolumn{%d}{c}{%s}`, group.Span, escapeLaTeX(group.Name)))
		midrules += fmt.Sprintf(`\cmidrule(lr){%d-%d}`, first, first+group.Span-1)
		first += group.Span
	}
	writeRow(groups)
	fmt.Fprintln(w, midrules)
	headers := mapStrings(table.Labels, escapeLaTeX)
	for _, header := range table.Columns {
		headers = append(headers, escapeLaTeX(header.Name))
	}
	writeRow(headers)

	for _, section := range table.Sections {
		fmt.Fprintln(w, `\midrule`)
		if section.Heading != "" {
			writeRow([]string{fmt.Sprintf(`\multicolumn{%d}{l}{\textit{%s}}`, labels+columns, escapeLaTeX(section.Heading))})
		}
		for _, line := range section.Lines {
			cells := mapStrings(line.Labels, escapeLaTeX)
			if line.Delta {
				cells[0] = `\quad ` + cells[0]
			}
			for _, cell := range line.Cells {
				cells = append(cells, formatLaTeXCell(cell, columns > maxInlineColumns))
			}
			writeRow(cells)
		}
	}
	fmt.Fprintln(w, "\\bottomrule\n\\end{tabular}%")
}

var latexNumber = strings.NewReplacer("-", "$-$", "+", "$+$", "%", `\%`, Missing, "--", "p=", "$p$=", "p<", "$p{<}$")

func formatLaTeXCell(cell Cell, stacked bool) string {
	parts := []string{latexNumber.Replace(cell.Value)}
	if cell.Best {
		parts[0] = `\textbf{` + parts[0] + `}`
	}
	for _, detail := range []string{cell.Interval, cell.P} {
		if detail != "" {
			parts = append(parts, `{\scriptsize `+latexNumber.Replace(detail)+`}`)
		}
	}
	if stacked && len(parts) > 1 {
		return `\begin{tabular}[t]{@{}c@{}}` + strings.Join(parts, `\\[-2pt]`) + `\end{tabular}`
	}
	return strings.Join(parts, " ")
}

// latexSymbols escapes what LaTeX would interpret, misprint or reject. A bracket or a
// star that starts a row would be read as an argument of the \\ before it.
var latexSymbols = map[rune]string{
	'&': `\&`, '%': `\%`, '$': `\$`, '#': `\#`, '_': `\_`, '{': `\{`, '}': `\}`,
	'\\': `\textbackslash{}`, '~': `\textasciitilde{}`, '^': `\textasciicircum{}`,
	'|': `\textbar{}`, '<': `\textless{}`, '>': `\textgreater{}`, '[': `{[}`, ']': `{]}`, '*': `{*}`,
	'`': `\textasciigrave{}`, '–': `\textendash{}`, '—': `\textemdash{}`, '‘': "`", '’': "'", '“': "``", '”': "''",
	'×': `$\times$`, '±': `$\pm$`, '≤': `$\leq$`, '≥': `$\geq$`, '→': `$\rightarrow$`, '·': `$\cdot$`,
	'ß': `\ss{}`, 'ø': `\o{}`, 'Ø': `\O{}`, 'æ': `\ae{}`, 'ł': `\l{}`, 'Ł': `\L{}`,
	'Δ': `$\Delta$`, 'Σ': `$\Sigma$`, 'α': `$\alpha$`, 'β': `$\beta$`, 'γ': `$\gamma$`, 'δ': `$\delta$`,
	'ε': `$\epsilon$`, 'η': `$\eta$`, 'θ': `$\theta$`, 'λ': `$\lambda$`, 'μ': `$\mu$`, 'π': `$\pi$`,
	'ρ': `$\rho$`, 'σ': `$\sigma$`, 'τ': `$\tau$`, 'φ': `$\phi$`, 'ω': `$\omega$`,
}

// latexAccents maps combining marks to accent commands.
var latexAccents = map[rune]string{
	0x300: "`", 0x301: "'", 0x302: "^", 0x303: "~", 0x304: "=", 0x306: "u",
	0x307: ".", 0x308: `"`, 0x30a: "r", 0x30b: "H", 0x30c: "v", 0x327: "c",
}

// escapeLaTeX returns ASCII, which compiles with any engine and font encoding.
// A character without an escape sequence is shown as its code point.
func escapeLaTeX(text string) string {
	var escaped strings.Builder
	for _, r := range norm.NFC.String(SanitizeLine(text)) {
		parts := []rune(norm.NFD.String(string(r)))
		switch {
		case latexSymbols[r] != "":
			escaped.WriteString(latexSymbols[r])
		case r == '-' && strings.HasSuffix(escaped.String(), "-"):
			escaped.WriteString("{}-") // not a dash
		case r <= unicode.MaxASCII:
			escaped.WriteRune(r)
		case len(parts) == 2 && parts[0] <= unicode.MaxASCII && latexAccents[parts[1]] != "":
			fmt.Fprintf(&escaped, `\%s{%c}`, latexAccents[parts[1]], parts[0])
		default:
			fmt.Fprintf(&escaped, "(%U)", r)
		}
	}
	return escaped.String()
}

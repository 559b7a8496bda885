// Package grid holds tables of formatted cells and writes them as text, Markdown or LaTeX.
//
// The writers take a [bufio.Writer], which retains the first write error for its Flush.
package grid

import (
	"slices"
	"strings"
	"unicode"
)

// Missing is the value of a cell that has no data.
const Missing = "–"

// A Table is a grid of formatted cells, independent of the output format.
type Table struct {
	Title    string
	Labels   []string // the headers of the columns that name a row
	Columns  []Header
	Sections []Section
}

// A Header names a column. Adjacent columns with equal Group have one group header above them.
type Header struct{ Group, Name string }

// A Section is a sequence of rows under a heading, which may be empty.
type Section struct {
	Heading string
	Lines   []Line
}

// A Line is one row of a table.
type Line struct {
	Labels    []string
	Cells     []Cell
	Delta     bool // it holds the differences of the line above
	Published bool
}

// A Cell is a formatted value with its interval, p-value and emphasis.
type Cell struct {
	Value, Interval, P string
	Best, Significant  bool
}

// A HeaderGroup is a header that spans Span adjacent columns.
type HeaderGroup struct {
	Name string
	Span int
}

// Groups returns the upper row of the headers.
func (t Table) Groups() []HeaderGroup {
	var groups []HeaderGroup
	for i, header := range t.Columns {
		if i == 0 || header.Group != t.Columns[i-1].Group {
			groups = append(groups, HeaderGroup{Name: header.Group})
		}
		groups[len(groups)-1].Span++
	}
	return groups
}

// AddLine appends line to the last section, or to a new one if heading differs from the last one's.
func (t *Table) AddLine(heading string, line Line) {
	if len(t.Sections) == 0 || t.Sections[len(t.Sections)-1].Heading != heading {
		t.Sections = append(t.Sections, Section{Heading: heading})
	}
	last := &t.Sections[len(t.Sections)-1]
	last.Lines = append(last.Lines, line)
}

// SanitizeLine replaces line breaks, and the control characters that a terminal
// would interpret, with spaces.
func SanitizeLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, text)
}

// joinNonEmpty joins the parts that are not empty.
func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func mapStrings(texts []string, transform func(string) string) []string {
	changed := make([]string, len(texts))
	for i, text := range texts {
		changed[i] = transform(text)
	}
	return changed
}

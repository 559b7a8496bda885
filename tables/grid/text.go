package grid

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwarp"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/tw"
)

// MaxTextWidth is the width, in terminal columns, to which [WriteText] fits its output.
const MaxTextWidth = 110

const columnGap = "   "

// WriteText writes tables for a terminal, followed by notes as a list.
func WriteText(w *bufio.Writer, tables []Table, notes []string) error {
	for _, table := range tables {
		fmt.Fprintf(w, "%s\n\n", SanitizeLine(table.Title))
		// A table that is too wide gets its intervals below its values, and
		// if that is not enough, it is split into panels.
		panels := splitPanels(table, " ")
		if len(panels) > 1 {
			panels = splitPanels(table, "\n")
		}
		for _, panel := range panels {
			if err := panel.writeTo(w); err != nil {
				return err
			}
			fmt.Fprintln(w)
		}
	}
	for _, note := range notes {
		lines, _ := twwarp.WrapString(SanitizeLine(note), MaxTextWidth-2)
		fmt.Fprintln(w, "-", strings.Join(lines, "\n  "))
	}
	return nil
}

// A textColumn is a header and the cells below it, with headings as rows.
type textColumn struct {
	header Header
	cells  []string
	width  int
}

func newTextColumn(header Header, cells []string) textColumn {
	column := textColumn{header: Header{SanitizeLine(header.Group), SanitizeLine(header.Name)}, cells: cells}
	for line := range strings.SplitSeq(column.header.Name+"\n"+strings.Join(cells, "\n"), "\n") {
		column.width = max(column.width, twwidth.Width(line))
	}
	return column
}

func sumWidths(columns []textColumn) int {
	width := -len(columnGap)
	for _, column := range columns {
		width += column.width + len(columnGap)
	}
	return width
}

// A textPanel is the labels of a table and some of its groups of columns.
type textPanel [][]textColumn

func (p textPanel) canFit(group []textColumn) bool {
	return sumWidths(append(slices.Concat(p...), group...))+len(columnGap) <= MaxTextWidth
}

// splitPanels splits a table into panels of at most MaxTextWidth. separator goes between a
// value and its interval.
func splitPanels(table Table, separator string) []textPanel {
	var labels []textColumn
	for i := range table.Labels {
		labels = append(labels, newLabelColumn(table, i))
	}
	var groups [][]textColumn // a group that no panel can hold is split
	for i := range table.Columns {
		column := newValueColumn(table, i, separator)
		last := len(groups) - 1
		if i > 0 && groups[last][0].header.Group == column.header.Group && (textPanel{labels, groups[last]}).canFit([]textColumn{column}) {
			groups[last] = append(groups[last], column)
		} else {
			groups = append(groups, []textColumn{column})
		}
	}
	panels := []textPanel{{labels}}
	for i, group := range groups {
		group[len(group)-1].width += max(twwidth.Width(group[0].header.Group)-sumWidths(group), 0)
		if i > 0 && !panels[len(panels)-1].canFit(group) {
			panels = append(panels, textPanel{labels})
		}
		panels[len(panels)-1] = append(panels[len(panels)-1], group)
	}
	return panels
}

// listCells lists a column's cells, with a gap and a heading before a section.
func listCells(table Table, heading func(Section) string, cell func(Line) string) []string {
	var cells []string
	for i, section := range table.Sections {
		if i > 0 {
			cells = append(cells, "")
		}
		if section.Heading != "" {
			cells = append(cells, heading(section))
		}
		for _, line := range section.Lines {
			cells = append(cells, cell(line))
		}
	}
	return cells
}

func newLabelColumn(table Table, i int) textColumn {
	heading := func(section Section) string {
		if i > 0 {
			return ""
		}
		return SanitizeLine(section.Heading) + ":"
	}
	return newTextColumn(Header{Name: table.Labels[i]}, listCells(table, heading, func(line Line) string {
		if line.Delta {
			return "  " + SanitizeLine(line.Labels[i])
		}
		return SanitizeLine(line.Labels[i])
	}))
}

func newValueColumn(table Table, i int, separator string) textColumn {
	var digits int
	for _, section := range table.Sections {
		for _, line := range section.Lines {
			digits = max(digits, len([]rune(line.Cells[i].Value)))
		}
	}
	return newTextColumn(table.Columns[i], listCells(table, func(Section) string { return "" }, func(line Line) string {
		cell := line.Cells[i]
		value := fmt.Sprintf("%*s", digits, cell.Value)
		annotation := cell.P
		if cell.Best {
			annotation = "best"
		}
		if separator == "\n" {
			return joinNonEmpty("\n", joinNonEmpty(" ", value, annotation), cell.Interval)
		}
		return joinNonEmpty(separator, value, cell.Interval, annotation)
	}))
}

func (p textPanel) writeTo(w *bufio.Writer) error {
	var text strings.Builder
	cells := tw.CellConfig{
		Formatting: tw.CellFormatting{AutoFormat: tw.Off, AutoWrap: tw.WrapNone},
		Alignment:  tw.CellAlignment{Global: tw.AlignLeft},
		Padding:    tw.CellPadding{Global: tw.Padding{Right: columnGap, Overwrite: true}},
	}
	table := tablewriter.NewTable(&text,
		tablewriter.WithHeaderConfig(cells), tablewriter.WithRowConfig(cells),
		tablewriter.WithTrimSpace(tw.Off), tablewriter.WithTrimLine(tw.Off),
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.Border{Left: tw.Off, Right: tw.Off, Top: tw.Off, Bottom: tw.On},
			Settings: tw.Settings{Separators: tw.Separators{BetweenColumns: tw.Off}},
		}))
	columns := slices.Concat(p...)
	var names []string
	for _, column := range columns {
		names = append(names, padRight(column.header.Name, " ", column.width))
	}
	table.Header(names)
	for i := range columns[0].cells {
		var cells []string
		for _, column := range columns {
			cells = append(cells, column.cells[i])
		}
		if err := table.Append(cells); err != nil {
			return err
		}
	}
	if err := table.Render(); err != nil {
		return err
	}
	for line := range strings.Lines(p.formatGroupLine() + "\n" + text.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
	return nil
}

// formatGroupLine returns the upper row of the header, which tablewriter does not support.
// A rule runs from a group's name to the end of its last column.
func (p textPanel) formatGroupLine() string {
	names := []string{padRight("", " ", sumWidths(p[0]))}
	for _, group := range p[1:] {
		name := group[0].header.Group
		width := sumWidths(group)
		fill := " "
		if len(group) > 1 && twwidth.Width(name) < width {
			name += " "
			fill = "─"
		}
		names = append(names, padRight(name, fill, width))
	}
	return strings.Join(names, columnGap)
}

func padRight(text, fill string, width int) string {
	return text + strings.Repeat(fill, max(width-twwidth.Width(text), 0))
}

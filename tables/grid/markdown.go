package grid

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
)

// WriteMarkdown writes tables in GitHub's syntax, followed by notes as a list.
func WriteMarkdown(w *bufio.Writer, tables []Table, notes []string) {
	writeRow := func(cells []string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }
	for _, table := range tables {
		fmt.Fprintf(w, "**%s**\n\n", escapeMarkdown(table.Title))
		headers := mapStrings(table.Labels, escapeMarkdown)
		for _, header := range table.Columns {
			headers = append(headers, escapeMarkdown(header.Group+": "+header.Name))
		}
		writeRow(headers)
		writeRow(append(slices.Repeat([]string{":--"}, len(table.Labels)), slices.Repeat([]string{"--:"}, len(table.Columns))...))
		for i, section := range table.Sections {
			cells := make([]string, len(headers))
			if section.Heading != "" {
				cells[0] = "*" + escapeMarkdown(section.Heading) + "*"
				writeRow(cells)
			} else if i > 0 {
				writeRow(cells)
			}
			for _, line := range section.Lines {
				cells := mapStrings(line.Labels, escapeMarkdown)
				for _, cell := range line.Cells {
					if cell.Best {
						cell.Value = "**" + cell.Value + "**"
					}
					cells = append(cells, joinNonEmpty(" ", cell.Value, cell.Interval, cell.P))
				}
				writeRow(cells)
			}
		}
		fmt.Fprintln(w)
	}
	for _, note := range notes {
		fmt.Fprintln(w, "-", escapeMarkdown(note))
	}
}

func escapeMarkdown(text string) string {
	var escaped strings.Builder
	for _, r := range strings.TrimSpace(SanitizeLine(text)) {
		if strings.ContainsRune("\\`*_[]<>|&~$#", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

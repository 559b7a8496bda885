package tables

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"sketchlab/tables/grid"
)

// A Format is an output format of a comparison.
type Format string

// The formats. CSV and JSON hold every metric; the others hold the tables.
const (
	Text     Format = "text"
	Markdown Format = "markdown"
	LaTeX    Format = "latex"
	CSV      Format = "csv"
	JSON     Format = "json"
)

// ParseFormat returns the format with the given name.
func ParseFormat(name string) (Format, error) {
	format := Format(strings.ToLower(name))
	if !slices.Contains(formats, format) {
		return "", fmt.Errorf("unknown format %q; use text, markdown, latex, csv or json", name)
	}
	return format, nil
}

var formats = []Format{Text, Markdown, LaTeX, CSV, JSON}

// Write writes the comparison in a format.
func (c *Comparison) Write(w io.Writer, format Format) error {
	format, err := ParseFormat(string(format))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(w)
	switch format {
	case Text:
		err = grid.WriteText(buffer, c.Tables, c.Notes)
	case Markdown:
		grid.WriteMarkdown(buffer, c.Tables, c.Notes)
	case LaTeX:
		grid.WriteLaTeX(buffer, c.Tables, c.Notes)
	case CSV:
		err = writeCSV(buffer, c.Scores)
	case JSON:
		err = writeJSON(buffer, c)
	}
	if err != nil {
		return err
	}
	return buffer.Flush()
}

package tsv

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

var errUnclosedQuote = errors.New(`a cell starts with a quotation mark that does not end it; enclose the cell in quotation marks and double those inside`)

// A recordReader splits a TSV file into records. A cell is either quoted as pandas
// writes it, or literal text such as `5" disc` or `"Stop" sign`. encoding/csv rejects
// the latter or, with LazyQuotes, extends it over the following rows.
type recordReader struct {
	input     *bufio.Reader
	offset    int64 // of the next record
	lineCount int   // lines read so far
}

func newRecordReader(r io.Reader) *recordReader {
	return &recordReader{input: bufio.NewReaderSize(r, 64<<10)}
}

// readRecord returns the cells of the next record, or io.EOF.
func (r *recordReader) readRecord() (cells []string, err error) {
	rest, err := r.readLine()
	for more := true; more && err == nil; {
		var cell string
		if strings.HasPrefix(rest, `"`) {
			cell, rest, more, err = r.cutQuotedCell(rest)
		} else {
			cell, rest, more = strings.Cut(rest, "\t")
		}
		cells = append(cells, cell)
	}
	return cells, err
}

// readLine returns the next line without its LF or CRLF.
func (r *recordReader) readLine() (string, error) {
	line, err := r.input.ReadString('\n')
	if err != nil && (line == "" || !errors.Is(err, io.EOF)) {
		return "", err
	}
	r.offset += int64(len(line))
	r.lineCount++
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), nil
}

// cutQuotedCell cuts the cell at the start of text, which is a quotation mark.
// more reports whether another cell follows in rest.
func (r *recordReader) cutQuotedCell(text string) (cell, rest string, more bool, err error) {
	var parts []string
	firstLine := r.lineCount
	rest = text[1:]
	for {
		before, after, found := strings.Cut(rest, `"`)
		parts = append(parts, before)
		switch {
		case !found:
			parts = append(parts, "\n")
			rest, err = r.readLine()
			if errors.Is(err, io.EOF) {
				err = errUnclosedQuote
			}
			if err != nil {
				return "", "", false, err
			}
		case strings.HasPrefix(after, `"`):
			parts = append(parts, `"`)
			rest = after[1:]
		case after == "" || after[0] == '\t':
			rest, more = strings.CutPrefix(after, "\t")
			return strings.Join(parts, ""), rest, more, nil
		case r.lineCount > firstLine:
			return "", "", false, errUnclosedQuote
		default:
			cell, rest, more = strings.Cut(text, "\t")
			return cell, rest, more, nil
		}
	}
}

// spansMultipleRows reports whether a record consists of several lines that each have the
// tabs of a whole row. Two stray quotation marks in one column give such a record.
func spansMultipleRows(cells []string, columnCount int) bool {
	rowCount := 0
	for line := range strings.Lines(strings.Join(cells, "\t")) {
		if strings.Count(line, "\t") >= columnCount-1 {
			rowCount++
		} else if isNonBlank(line) {
			return false
		}
	}
	return rowCount > 1
}

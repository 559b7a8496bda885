// Package tsv reads benchmarks in VLMEvalKit's TSV layout.
package tsv

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/textfile"
	"sketchlab/internal/score"
)

// Size limits, which reject a wrong file before it exhausts memory.
const (
	maxHeaderBytes = 1 << 20
	maxRowBytes    = 256 << 20 // including the row's images
)

// A fileSchema describes the columns of one file.
type fileSchema struct {
	path        string
	columns     map[string]int // by name, in lower case and with _ between words
	columnCount int

	optionColumns []string // the column of option A, B and so on; "" for an absent one
	listColumn    string   // the column that lists all options, or ""
	seriesColumn  string   // in a file without options, the first of a series such as alt_a, alt_b
}

// A rawRow is a row before parsing. Its cells are not retained afterward.
type rawRow struct {
	schema *fileSchema
	cells  []string
	line   int
	extent extent
}

// An extent is the byte range of a row in its file.
type extent struct{ offset, size int64 }

// ReadEntries parses the file at path. An embedded image is hashed, and read from the file again when it is decoded.
func ReadEntries(path string) ([]benchmark.Entry, error) {
	var entries []benchmark.Entry
	var images [][]imageCell
	err := textfile.ParseInOrder(func(queue *textfile.Queue) error {
		return scanRows(path, func(row rawRow) error {
			return queue.Add(int(row.extent.size), func() func() error {
				entry, cells, err := row.parseEntry()
				return func() error {
					if err != nil {
						return textfile.WrapLineError(path, row.line, err)
					}
					entries = append(entries, entry)
					images = append(images, cells)
					return nil
				}
			})
		})
	})
	if err != nil {
		return nil, err
	}
	return entries, resolveImages(path, entries, images)
}

// scanRows visits the rows after the header that are not blank.
func scanRows(path string, visit func(rawRow) error) error {
	input, err := os.Open(path)
	if err != nil {
		return err
	}
	defer input.Close()
	text, textOffset := textfile.SkipBOM(input)
	limiter := textfile.NewRowLimiter(text, maxHeaderBytes)
	reader := newRecordReader(limiter)

	schema := &fileSchema{path: path}
	for {
		start := reader.offset
		line := reader.lineCount + 1
		if schema.columns == nil {
			limiter.StartRow(start, maxHeaderBytes)
		} else {
			limiter.StartRow(start, maxRowBytes)
		}
		cells, err := reader.readRecord()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errUnclosedQuote):
			return textfile.WrapLineError(path, line, err)
		case err != nil && schema.columns == nil:
			return fmt.Errorf("%s: the header: %w", path, err)
		case err != nil:
			return fmt.Errorf("%s: the row after line %d: %w", path, line-1, err)
		}
		switch {
		case !slices.ContainsFunc(cells, isNonBlank):
		case slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }):
			err = textfile.ErrEncoding
		case schema.columns == nil:
			err = schema.readHeader(cells)
		case reader.lineCount > line && spansMultipleRows(cells, schema.columnCount):
			err = fmt.Errorf("the rows up to line %d are read as one: %w", reader.lineCount, errUnclosedQuote)
		default:
			row := rawRow{schema: schema, cells: cells, line: line, extent: extent{offset: textOffset + start, size: reader.offset - start}}
			if err := visit(row); err != nil {
				return err
			}
		}
		if err != nil {
			return textfile.WrapLineError(path, line, err)
		}
	}
}

func isNonBlank(cell string) bool { return strings.TrimSpace(cell) != "" }

var (
	separators      = strings.NewReplacer(" ", "_", "-", "_")
	imageLikeColumn = regexp.MustCompile(`(?i)image|img|picture|photo`)
)

func (f *fileSchema) readHeader(cells []string) error {
	f.columns = map[string]int{}
	f.columnCount = len(cells)
	for i, cell := range cells {
		if strings.Contains(cell, "\r") {
			return errors.New("the lines end in CR alone; save the file with LF or CRLF")
		}
		name := separators.Replace(strings.ToLower(strings.TrimSpace(cell)))
		if f.hasColumn(name) && name != "" {
			return fmt.Errorf("two columns are named %q", name)
		}
		f.columns[name] = i
	}
	for _, name := range []string{"index", "question", "answer"} {
		if !f.hasColumn(name) {
			return fmt.Errorf("the header has no column %q; it must be the first row, with tabs between its names, but reads %.80q",
				name, strings.Join(cells, "\t"))
		}
	}
	// A file may be text only, but not because of a misnamed column.
	if i := slices.IndexFunc(cells, imageLikeColumn.MatchString); i >= 0 && !f.hasImageColumn() {
		return fmt.Errorf(`name the column %q "image" if it holds base64, or "image_path" if it names files`, cells[i])
	}
	return f.findOptionColumns()
}

func (f *fileSchema) hasImageColumn() bool { return f.hasColumn("image") || f.hasColumn("image_path") }

func (f *fileSchema) hasColumn(column string) bool {
	_, ok := f.columns[column]
	return ok
}

// getCell returns the text in a column, or "" if it is blank or the file has no such
// column. "None" and "NA" are text, not missing values.
func (r rawRow) getCell(column string) string {
	if i, ok := r.schema.columns[column]; ok && column != "" && isNonBlank(r.cells[i]) {
		return r.cells[i]
	}
	return ""
}

// cloneCell returns a copy of a cell, which does not retain the memory of the row's images.
func (r rawRow) cloneCell(column string) string { return strings.Clone(r.getCell(column)) }

func (r rawRow) cloneTrimmedCell(column string) string { return strings.TrimSpace(r.cloneCell(column)) }

func (r rawRow) parseEntry() (benchmark.Entry, []imageCell, error) {
	if len(r.cells) < r.schema.columnCount || slices.ContainsFunc(r.cells[r.schema.columnCount:], isNonBlank) {
		return benchmark.Entry{}, nil, fmt.Errorf("the row has %d cells, and the header %d", len(r.cells), r.schema.columnCount)
	}
	entry := benchmark.Entry{
		Line: r.line, ID: r.cloneTrimmedCell("index"), Question: r.cloneCell("question"), Hint: r.cloneCell("hint"),
		ImagePath: r.cloneTrimmedCell("image_path"),
		Reference: score.Reference{
			Group: r.cloneTrimmedCell("g_index"), Cycle: r.cloneTrimmedCell("cycle_category"),
			Category: r.cloneTrimmedCell("category"), Subcategory: r.cloneTrimmedCell("l2_category"), Split: r.cloneTrimmedCell("split"),
		},
	}
	if entry.ID == "" {
		return entry, nil, errors.New("the index is empty")
	}
	answer := r.cloneTrimmedCell("answer")
	_, entry.HasAnswerList = parsePythonList(answer)
	if err := entry.SetAnswers(parseStringOrList(answer)); err != nil {
		return entry, nil, err
	}
	if err := r.readOptions(&entry); err != nil {
		return entry, nil, err
	}
	images, err := r.parseImages()
	entry.IsImageMissing = len(images) == 0 && r.schema.hasImageColumn()
	return entry, images, err
}

package dataset

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/jsonrow"
	"sketchlab/internal/dataset/parquetfile"
	"sketchlab/internal/dataset/split"
	"sketchlab/internal/dataset/textfile"
	"sketchlab/plugins"
)

// Zebra-CoT's columns. An image column is a struct with the fields bytes and path.
const (
	questionColumn = "Question"
	traceColumn    = "Text Reasoning Trace"
	answerColumn   = "Final Answer"
	problemPrefix  = "problem_image_"
	bytesField     = ".bytes"
	pathField      = ".path"
)

var (
	textColumns     = []string{questionColumn, traceColumn, answerColumn}
	imageColumnName = regexp.MustCompile(`^((?:problem|reasoning)_image_\d+)(?:\.bytes|\.path)?$`)
	placeholder     = regexp.MustCompile(`<image_start>\[([^\]]+)\]<image_end>`)
	thoughtPrefix   = regexp.MustCompile(`THOUGHT (?:\d+|N):\s*`)
)

// A zebraRecord is a validated row without its image bytes. Its JSON is hashed into the
// fingerprint, so its keys and their order must not change.
type zebraRecord struct {
	Question string         `json:"Question"`
	Answer   string         `json:"Answer"`
	Steps    []plugins.Step `json:"Steps"`
	Images   []imageCell    `json:"Pictures"`
	Sketches []imageCell    `json:"Sketches"`
}

type imageCell struct {
	Column string `json:"Column"`
	Key    []byte `json:"Key"`
	Path   string `json:"Path,omitempty"` // if the cell has no bytes
}

// A zebraScanner reads and validates the rows of one file.
type zebraScanner struct {
	table        *parquetfile.Table
	loader       sampleLoader
	cursors      map[string]*parquetfile.Cursor
	imageColumns []string          // in numerical order
	cells        map[string][]byte // of the current row

	rows        []zebraRow
	skipped     []error
	contentHash hash.Hash
}

func newZebraScanner(table *parquetfile.Table, loader sampleLoader) (*zebraScanner, error) {
	s := &zebraScanner{table: table, loader: loader, cursors: map[string]*parquetfile.Cursor{}, cells: map[string][]byte{}, contentHash: sha256.New()}
	for _, name := range textColumns {
		column, ok := table.Columns[name]
		if !ok {
			return nil, fmt.Errorf("%s has no text column %q; Zebra-CoT's layout needs %q", table.Path, name, textColumns)
		}
		s.cursors[name] = table.NewCursor(column, 0)
	}
	for name, column := range table.Columns {
		if match := imageColumnName.FindStringSubmatch(name); match != nil {
			s.cursors[name] = table.NewCursor(column, 0)
			s.imageColumns = append(s.imageColumns, match[1])
		}
		// A top-level split column takes precedence over one in the metadata.
		field, isNested := strings.CutPrefix(name, jsonrow.MetadataField+".")
		if strings.EqualFold(field, split.Field) && (s.cursors[split.Field] == nil || !isNested) {
			s.cursors[split.Field] = table.NewCursor(column, 0)
		}
	}
	slices.SortFunc(s.imageColumns, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	s.imageColumns = slices.Compact(s.imageColumns)
	return s, nil
}

func (s *zebraScanner) scanRows() error {
	defer func() {
		clear(s.cells)
		for _, cursor := range s.cursors {
			cursor.Close()
		}
	}()
	for row := range s.table.RowCount() {
		for name, cursor := range s.cursors {
			cell, err := cursor.ReadNext()
			if err != nil {
				return fmt.Errorf("%s: %s: %w", s.table.FormatLocation(row), name, err)
			}
			s.cells[name] = cell
		}
		if !s.loader.filter.AcceptRow(string(s.cells[split.Field])) {
			continue
		}
		record, err := s.parseRow()
		if err != nil {
			err = fmt.Errorf("%s: %w", s.table.FormatLocation(row), err)
			if !s.loader.options.shouldSkipRow(err) {
				return err
			}
			s.skipped = append(s.skipped, err)
			continue
		}
		location, encoded, err := s.loader.spill.appendRecord(record)
		if err != nil {
			return fmt.Errorf("%s: %w", s.table.FormatLocation(row), err)
		}
		s.contentHash.Write(encoded)
		s.rows = append(s.rows, zebraRow{table: s.table, index: row, location: location})
	}
	return nil
}

// parseRow validates the current row.
func (s *zebraScanner) parseRow() (record zebraRecord, err error) {
	for _, name := range textColumns {
		if len(s.cells[name]) > textfile.MaxTextBytes {
			return record, fmt.Errorf("%s is %w", name, textfile.NewLimitError(textfile.MaxTextBytes))
		}
		if !utf8.Valid(s.cells[name]) {
			return record, fmt.Errorf("%s is not UTF-8 text", name)
		}
	}
	record.Answer = strings.TrimSpace(string(s.cells[answerColumn]))

	// The images that the question refers to precede its other images.
	texts, questionColumns := splitAtPlaceholders(s.cells[questionColumn])
	record.Question = JoinAroundPlaceholders(texts)
	for _, column := range s.imageColumns {
		if strings.HasPrefix(column, problemPrefix) && s.hasValue(column) && !slices.Contains(questionColumns, column) {
			questionColumns = append(questionColumns, column)
		}
	}
	if record.Question == "" && len(questionColumns) == 0 {
		return record, fmt.Errorf("%s is empty", questionColumn)
	}
	if record.Images, err = s.hashImages(questionColumns); err != nil {
		return record, err
	}

	texts, traceColumns := splitAtPlaceholders(s.cells[traceColumn])
	var sketchColumns []string
	for i, text := range texts {
		record.Steps = AppendThought(record.Steps, thoughtPrefix.ReplaceAllString(text, ""))
		if i < len(traceColumns) && (s.hasValue(traceColumns[i]) || !s.loader.options.OmitMissingSketches) {
			record.Steps = append(record.Steps, plugins.Step{Sketch: true})
			sketchColumns = append(sketchColumns, traceColumns[i])
		}
	}
	if record.Steps, record.Answer, err = removeTags(record.Steps, record.Answer); err != nil {
		return record, err
	}
	if record.Answer == "" {
		return record, fmt.Errorf("%s is empty", answerColumn)
	}
	record.Sketches, err = s.hashImages(sketchColumns)
	return record, err
}

// splitAtPlaceholders returns the n columns that text refers to, and the n+1 texts around them.
func splitAtPlaceholders(text []byte) (texts, columns []string) {
	start := 0
	for _, match := range placeholder.FindAllSubmatchIndex(text, -1) {
		texts = append(texts, string(text[start:match[0]]))
		columns = append(columns, string(text[match[2]:match[3]]))
		start = match[1]
	}
	return append(texts, string(text[start:])), columns
}

func (s *zebraScanner) hasValue(column string) bool {
	return len(s.cells[column+bytesField])+len(s.cells[column+pathField])+len(s.cells[column]) > 0
}

// hashImages computes the keys of the current row's images in columns.
func (s *zebraScanner) hashImages(columns []string) (cells []imageCell, err error) {
	for _, column := range columns {
		if !slices.Contains(s.imageColumns, column) {
			return nil, fmt.Errorf("the placeholder %q names no image column", column)
		}
		cell, err := s.hashImage(column)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", column, err)
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

func (s *zebraScanner) hashImage(column string) (cell imageCell, err error) {
	cell.Column = column
	data := s.cells[column+bytesField]
	switch {
	case len(data) > 0:
	case len(s.cells[column+pathField]) > 0:
		cell.Path = string(s.cells[column+pathField])
		if data, err = picture.ReadFile(imagefile.ResolvePath(s.table.Path, cell.Path)); err != nil {
			return cell, err
		}
	case s.hasValue(column):
		return cell, errors.New("the cell is not a struct with the field bytes or path")
	default:
		return cell, errors.New("the image is missing")
	}
	key, err := imagefile.ComputeKey(data)
	cell.Key = key[:]
	return cell, err
}

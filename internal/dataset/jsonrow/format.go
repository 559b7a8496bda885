// Package jsonrow streams the rows of JSONL files and JSON arrays, and parses them
// as leniently as Python's json module does.
package jsonrow

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"

	"sketchlab/internal/dataset/textfile"
)

// A Format defines how a file is divided into rows, which are numbered from 1.
type Format struct {
	// FormatLocation names a row in messages and sample IDs.
	FormatLocation func(path string, number int) string

	scanRows func(path string, text io.Reader, visit rowVisitor) error
}

// A rowVisitor may retain row.
type rowVisitor func(number int, row []byte) error

// Lines is the JSONL format. Blank lines are skipped.
var Lines = Format{FormatLocation: textfile.FormatLocation, scanRows: scanLines}

// NewArrayFormat returns the format of a file that is one JSON array. description names
// its elements in the error for any other file.
func NewArrayFormat(description string) Format {
	return Format{FormatLocation: formatRecordLocation, scanRows: func(path string, text io.Reader, visit rowVisitor) error {
		return scanArray(path, description, text, visit)
	}}
}

// ReadFiles calls parse on each row concurrently, and then the returned commit functions
// in row order. It returns the first error in that order.
func (f Format) ReadFiles(paths []string, parse func(path string, number int, row []byte) (commit func() error)) error {
	return textfile.ParseInOrder(func(queue *textfile.Queue) error {
		for _, path := range paths {
			err := f.scanFile(path, func(number int, row []byte) error {
				return queue.Add(len(row), func() func() error { return parse(path, number, row) })
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f Format) scanFile(path string, visit rowVisitor) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, _ := textfile.SkipBOM(file)
	return f.scanRows(path, text, visit)
}

func scanLines(path string, text io.Reader, visit rowVisitor) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, textfile.MaxTextBytes)
	number := 1
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) > 0 {
			if err := visit(number, bytes.Clone(lines.Bytes())); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return textfile.WrapLineError(path, number, fmt.Errorf("the line is %w", textfile.NewLimitError(textfile.MaxTextBytes)))
	}
	return lines.Err()
}

// scanArray holds one element in memory at a time.
func scanArray(path, description string, text io.Reader, visit rowVisitor) error {
	limiter := textfile.NewRowLimiter(text, textfile.MaxTextBytes)
	decoder := jsontext.NewDecoder(limiter, pythonOptions)
	if first, _ := decoder.ReadToken(); first.Kind() != '[' {
		return fmt.Errorf("%s: a .json file must be an array of %s, in UTF-8; name a file with one object a line .jsonl", path, description)
	}
	for number := 1; decoder.PeekKind() != ']'; number++ {
		limiter.StartRow(decoder.InputOffset(), textfile.MaxTextBytes)
		record, err := decoder.ReadValue()
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s: %w; the file may be truncated", formatRecordLocation(path, number), io.ErrUnexpectedEOF)
		} else if err != nil {
			return fmt.Errorf("%s: %w", formatRecordLocation(path, number), cmp.Or(errors.Unwrap(err), err))
		}
		if err := visit(number, bytes.Clone(record)); err != nil {
			return err
		}
	}
	if _, err := decoder.ReadToken(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: there is more after the end of the array", path)
	}
	return nil
}

func formatRecordLocation(path string, number int) string {
	return fmt.Sprintf("%s, record %d", path, number)
}

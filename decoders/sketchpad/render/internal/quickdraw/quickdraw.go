// Package quickdraw reads Quick, Draw! drawings, generates synthetic ones, and rasterizes
// them as Latent Sketchpad's authors do.
package quickdraw

import (
	"bufio"
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A Point is a position in pixels, from the top left.
type Point struct{ X, Y float64 }

// A Drawing is one or more strokes, each of one or more points.
type Drawing [][]Point

// A Source returns a drawing at random.
type Source func(*rand.Rand) (Drawing, error)

const (
	// maxLineBytes is far above the size of the longest raw drawing.
	maxLineBytes = 16 << 20
	// maxCoordinate bounds the absolute value of a coordinate.
	maxCoordinate = 1e6
)

// A Dataset is a directory of .ndjson files, raw or simplified, with a drawing on each line.
// They may be of any size, since only the sampled lines are read.
type Dataset struct{ Files []string }

// Open lists a directory's files, and validates the first drawing of each.
func Open(dir string) (*Dataset, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	d := &Dataset{}
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".ndjson") && name[0] != '.' {
			path := filepath.Join(dir, name)
			if _, err := readDrawingAfter(path, 1); err != nil {
				return nil, err
			}
			d.Files = append(d.Files, path)
		}
	}
	if len(d.Files) == 0 {
		return nil, fmt.Errorf("%s: no Quick, Draw! files: none ends in .ndjson", dir)
	}
	return d, nil
}

// SampleDrawing is a [Source]. It returns the drawing after a random offset in a random file.
func (d *Dataset) SampleDrawing(r *rand.Rand) (Drawing, error) {
	return readDrawingAfter(d.Files[r.IntN(len(d.Files))], r.Float64())
}

// readDrawingAfter returns the first drawing that starts after a fraction of a file's
// bytes, wrapping around at the end of the file.
func readDrawingAfter(path string, fraction float64) (Drawing, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	line, offset, err := readNextLine(file, int64(fraction*float64(info.Size())), true)
	if line == nil && err == nil {
		line, offset, err = readNextLine(file, 0, false)
	}
	var drawing Drawing
	switch {
	case err != nil:
	case line == nil:
		return nil, fmt.Errorf("%s: the file has no drawings", path)
	default:
		drawing, err = parseDrawing(line)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, findLineNumber(file, offset), err)
	}
	return drawing, nil
}

// readNextLine returns the first non-blank line from offset on, and its start offset.
// If partial, the line that contains offset is skipped.
func readNextLine(file io.ReaderAt, offset int64, partial bool) (line []byte, start int64, err error) {
	lines := bufio.NewScanner(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, token, err := bufio.ScanLines(data, atEOF)
		start, offset = offset, offset+int64(advance)
		return advance, token, err
	})
	for ; lines.Scan(); partial = false {
		if line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); !partial && len(line) > 0 {
			return line, start, nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, start, errors.New("the line is too long to be one drawing")
	}
	return nil, start, lines.Err()
}

// findLineNumber returns the line that contains offset. It scans the file, so it is only for error messages.
func findLineNumber(file io.ReaderAt, offset int64) int {
	before := io.NewSectionReader(file, 0, offset)
	chunk := make([]byte, 1<<16)
	number := 1
	for {
		n, err := before.Read(chunk)
		number += bytes.Count(chunk[:n], []byte("\n"))
		if err != nil {
			return number
		}
	}
}

// parseDrawing parses a record whose strokes are [xs, ys] or, if raw, [xs, ys, times].
func parseDrawing(line []byte) (Drawing, error) {
	var record struct{ Drawing [][][]*float64 }
	// The v1 options accept any case of "drawing", duplicate names and invalid UTF-8 in other fields.
	err := json.Unmarshal(line, &record, jsonv1.DefaultOptionsV1())
	if _, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err); ok || err == nil && len(record.Drawing) == 0 {
		return nil, errors.New(`expected an object whose "drawing" lists strokes, each [[x, …], [y, …]]`)
	}
	if err != nil {
		return nil, fmt.Errorf("not one JSON object on a line: %w", err)
	}
	drawing := make(Drawing, len(record.Drawing))
	for i, stroke := range record.Drawing {
		if len(stroke) < 2 || len(stroke[0]) == 0 || len(stroke[0]) != len(stroke[1]) {
			return nil, fmt.Errorf("stroke %d does not have an x and a y for each of one or more points", i+1)
		}
		for j, x := range stroke[0] {
			y := stroke[1][j]
			if x == nil || y == nil || max(math.Abs(*x), math.Abs(*y)) > maxCoordinate {
				return nil, fmt.Errorf("point %d of stroke %d is null, or has a coordinate beyond %g", j+1, i+1, maxCoordinate)
			}
			drawing[i] = append(drawing[i], Point{*x, *y})
		}
	}
	return drawing, nil
}

// Package textfile holds what the readers of row-oriented files have in common: size
// limits, encoding checks, error locations, and parallel parsing in row order.
package textfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// MaxTextBytes limits a JSON row, or a text cell of a parquet file. Like the readers' other
// limits it is far above real use, and rejects a wrong file before it exhausts memory.
const MaxTextBytes = 16 << 20

// ErrEncoding reports text that is not valid UTF-8.
var ErrEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")

// NewLimitError reports that a value exceeds limit, which is in bytes.
func NewLimitError(limit int64) error {
	return fmt.Errorf("longer than the limit of %d MiB", limit>>20)
}

// A RowLimiter is a reader that fails once a parser reads past the size limit of the current row.
type RowLimiter struct {
	reader                  io.Reader
	offset, rowStart, limit int64
}

// NewRowLimiter returns a limiter whose first row starts at offset 0 and may have limit bytes.
func NewRowLimiter(reader io.Reader, limit int64) *RowLimiter {
	return &RowLimiter{reader: reader, limit: limit}
}

// StartRow allows limit bytes from offset on.
func (l *RowLimiter) StartRow(offset, limit int64) {
	l.rowStart = offset
	l.limit = limit
}

func (l *RowLimiter) Read(p []byte) (int, error) {
	remaining := l.rowStart + l.limit - l.offset
	if remaining <= 0 {
		return 0, fmt.Errorf("it is %w", NewLimitError(l.limit))
	}
	n, err := l.reader.Read(p[:min(int64(len(p)), remaining)])
	l.offset += int64(n)
	return n, err
}

// SkipBOM returns a buffered reader positioned after the byte order mark, if any, and that offset.
func SkipBOM(file io.Reader) (*bufio.Reader, int64) {
	const bom = "\ufeff"
	reader := bufio.NewReaderSize(file, 1<<20)
	if prefix, _ := reader.Peek(len(bom)); string(prefix) != bom {
		return reader, 0
	}
	n, _ := reader.Discard(len(bom))
	return reader, int64(n)
}

// FormatLocation returns "path:line".
func FormatLocation(path string, line int) string { return fmt.Sprintf("%s:%d", path, line) }

// WrapLineError prefixes err with "path:line".
func WrapLineError(path string, line int, err error) error {
	return fmt.Errorf("%s: %w", FormatLocation(path, line), err)
}

// GetStem returns the base name of path without its extension.
func GetStem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

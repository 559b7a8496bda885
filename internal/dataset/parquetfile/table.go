// Package parquetfile reads the cells of parquet files sequentially or by index, with bounded memory.
package parquetfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"strings"

	"github.com/parquet-go/parquet-go"

	"sketchlab/internal/dataset/textfile"
)

// maxFooterBytes limits the metadata of a file.
const maxFooterBytes = 256 << 20

// A Table is an open parquet file.
type Table struct {
	Path string
	// Columns maps the name of each column with one value a row, such as
	// "problem_image_1.bytes", to its index.
	Columns map[string]int

	file      *os.File
	groups    []parquet.RowGroup
	firstRows []int // the first row of each group, then the number of rows
}

// Open opens the parquet file at path and reads its footer.
func Open(path string) (*Table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := &Table{Path: path, file: file, firstRows: []int{0}, Columns: map[string]int{}}
	if err := t.readFooter(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: not a complete parquet file: %w", path, err)
	}
	return t, nil
}

func (t *Table) readFooter() (err error) {
	defer recoverPanic(&err)
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	// A file ends with the size of its footer, followed by the magic number.
	var tail [8]byte
	if _, err := t.file.ReadAt(tail[:], info.Size()-8); err == nil && string(tail[4:]) == "PAR1" && binary.LittleEndian.Uint32(tail[:]) > maxFooterBytes {
		return fmt.Errorf("its footer is %w", textfile.NewLimitError(maxFooterBytes))
	}
	f, err := parquet.OpenFile(t.file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	t.groups = f.RowGroups()
	for i, group := range t.groups {
		t.firstRows = append(t.firstRows, t.firstRows[i]+int(group.NumRows()))
	}
	for _, path := range f.Schema().Columns() {
		if leaf, _ := f.Schema().Lookup(path...); leaf.MaxRepetitionLevel == 0 {
			t.Columns[strings.Join(path, ".")] = leaf.ColumnIndex
		}
	}
	return nil
}

// Close closes the file.
func (t *Table) Close() error { return t.file.Close() }

// FormatLocation names a row in messages and sample IDs. It counts from 0, as pyarrow and datasets do.
func (t *Table) FormatLocation(row int) string { return fmt.Sprintf("%s, row %d", t.Path, row) }

// RowCount returns the number of rows.
func (t *Table) RowCount() int { return t.firstRows[len(t.groups)] }

// findRowGroup returns the index of the row group that holds a row.
func (t *Table) findRowGroup(row int) int { return sort.SearchInts(t.firstRows, row+1) - 1 }

// recoverPanic turns a panic into an error: parquet-go trusts some of the sizes
// and indices that it reads.
func recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the file is corrupt: %v", cause)
	}
}

// A Cursor reads one column sequentially, holding one page in memory.
type Cursor struct {
	table  *Table
	column int
	row    int // the row that ReadNext returns

	pages  parquet.Pages // of the row's group
	page   parquet.Page
	values []parquet.Value // the page's unread values
}

// NewCursor returns a cursor at the start of a row group.
func (t *Table) NewCursor(column, group int) *Cursor {
	return &Cursor{table: t, column: column, row: t.firstRows[group]}
}

// ReadNext returns the next cell; a null is empty, and a number is formatted as text. It is
// valid until the next call.
func (c *Cursor) ReadNext() (cell []byte, err error) {
	defer recoverPanic(&err)
	if group := c.table.findRowGroup(c.row); c.row == c.table.firstRows[group] {
		c.Close()
		c.pages = c.table.groups[group].ColumnChunks()[c.column].Pages()
	}
	for len(c.values) == 0 {
		if err := c.readNextPage(); err != nil {
			return nil, err
		}
	}
	value := c.values[0]
	c.values = c.values[1:]
	c.row++
	switch {
	case value.IsNull():
		return nil, nil
	case value.Kind() == parquet.ByteArray:
		return value.ByteArray(), nil
	}
	return []byte(value.String()), nil
}

func (c *Cursor) readNextPage() error {
	parquet.Release(c.page)
	c.page = nil
	page, err := c.pages.ReadPage()
	if err != nil {
		return fmt.Errorf("the file is corrupt: %w", err)
	}
	c.page = page
	if page.NumValues() > int64(c.table.RowCount()) {
		return errors.New("the file is corrupt: a page has more values than the file has rows")
	}
	c.values = make([]parquet.Value, page.NumValues())
	reader := page.Values()
	for rest := c.values; len(rest) > 0; {
		n, err := reader.ReadValues(rest)
		rest = rest[n:]
		if len(rest) > 0 && (err != nil || n == 0) {
			return fmt.Errorf("the file is corrupt: %w", io.ErrUnexpectedEOF)
		}
	}
	return nil
}

// Close releases the current page.
func (c *Cursor) Close() {
	parquet.Release(c.page)
	if c.pages != nil {
		c.pages.Close()
	}
	c.pages, c.page, c.values = nil, nil, nil
}

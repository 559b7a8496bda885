package parquetfile

import (
	"bytes"
	"sync"
)

// A CellCache gives random access to cells, and is safe for concurrent use. Reading a cell
// requires decoding those before it in its row group, so the cache keeps a cursor for each
// column and a FIFO of decoded cells. Access in approximate row order decodes each page once.
type CellCache struct {
	capacity int // in bytes

	mu        sync.Mutex
	cursors   map[int]*Cursor // by column, in the table last read
	cells     map[cellID][]byte
	queue     []cellID // oldest first
	byteCount int
}

type cellID struct {
	table       *Table
	column, row int
}

// NewCellCache returns a cache that holds at most capacity bytes.
func NewCellCache(capacity int) *CellCache {
	return &CellCache{capacity: capacity, cursors: map[int]*Cursor{}, cells: map[cellID][]byte{}}
}

// ReadCell returns a cell's bytes, which the caller must not modify.
func (c *CellCache) ReadCell(table *Table, column, row int) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	target := cellID{table, column, row}
	if cell, ok := c.cells[target]; ok {
		return cell, nil
	}
	cursor := c.findCursor(target)
	for {
		current := cellID{table, column, cursor.row}
		cell, err := cursor.ReadNext()
		if err != nil {
			delete(c.cursors, column)
			return nil, err
		}
		cell = c.storeCell(current, cell)
		if current == target {
			return cell, nil
		}
	}
}

// findCursor returns a cursor at or before the cell id, in its row group.
func (c *CellCache) findCursor(id cellID) *Cursor {
	group := id.table.findRowGroup(id.row)
	if cursor := c.cursors[id.column]; cursor != nil {
		if cursor.table == id.table && cursor.row >= id.table.firstRows[group] && cursor.row <= id.row {
			return cursor
		}
		cursor.Close()
	}
	c.cursors[id.column] = id.table.NewCursor(id.column, group)
	return c.cursors[id.column]
}

// storeCell caches and returns a copy of cell, which stays valid after the cursor advances.
func (c *CellCache) storeCell(id cellID, cell []byte) []byte {
	if cached, ok := c.cells[id]; ok || len(cell) == 0 {
		return cached
	}
	cell = bytes.Clone(cell)
	c.cells[id] = cell
	c.queue = append(c.queue, id)
	c.byteCount += len(cell)
	for c.byteCount > c.capacity {
		c.byteCount -= len(c.cells[c.queue[0]])
		delete(c.cells, c.queue[0])
		c.queue = c.queue[1:]
	}
	return cell
}

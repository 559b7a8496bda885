// Package grid generates, solves and draws the mazes of the tasks maze and mazeplanning.
package grid

import (
	"hash/crc32"
	"image"
	"math/rand/v2"
)

// MinSize is the smallest number of cells along a side.
const MinSize = 3

// A Direction is a side of a cell, or a move through that side.
type Direction uint8

// The directions, in clockwise order.
const (
	Up Direction = iota
	Right
	Down
	Left
	DirectionCount
)

// Name returns the direction's word in prompts and answers. The method is not
// String, because image keys hash a Direction formatted as a number.
func (d Direction) Name() string { return [DirectionCount]string{"up", "right", "down", "left"}[d] }

// Opposite returns d rotated by 180 degrees.
func (d Direction) Opposite() Direction { return (d + 2) % DirectionCount }

// Clockwise returns d rotated by 90 degrees clockwise.
func (d Direction) Clockwise() Direction { return (d + 1) % DirectionCount }

// Offset returns the change of column and row in one move.
func (d Direction) Offset() image.Point {
	return [DirectionCount]image.Point{Up: {0, -1}, Right: {1, 0}, Down: {0, 1}, Left: {-1, 0}}[d]
}

// A Grid is a perfect maze: exactly one path connects any two cells. Cells are
// indexed in row-major order from the top left.
type Grid struct {
	Rows, Columns int
	Passages      []uint8 // for each cell, bit d is set if direction d has no wall
}

// Generate returns a random maze of the test split or of the training split. The
// test split is an eighth of all layouts. It is selected by a hash of the walls alone,
// so the splits are disjoint across seeds, options and tasks.
func Generate(rows, columns int, isTest bool, random *rand.Rand) Grid {
	for {
		g := Grid{rows, columns, make([]uint8, rows*columns)}
		g.carvePassages(random.IntN(rows*columns), random)
		if (crc32.ChecksumIEEE(g.Passages)%8 == 0) == isTest {
			return g
		}
	}
}

// carvePassages removes walls along a randomized depth-first search from cell.
func (g Grid) carvePassages(cell int, random *rand.Rand) {
	order := [...]Direction{Up, Right, Down, Left}
	random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	for _, d := range order {
		if next, ok := g.FindNeighbor(cell, d); ok && g.Passages[next] == 0 {
			g.Passages[cell] |= 1 << d
			g.Passages[next] |= 1 << d.Opposite()
			g.carvePassages(next, random)
		}
	}
}

// CellCount returns Rows × Columns.
func (g Grid) CellCount() int { return len(g.Passages) }

// IsOpen reports whether a side of a cell has no wall.
func (g Grid) IsOpen(cell int, side Direction) bool { return g.Passages[cell]&(1<<side) != 0 }

// LocateCell returns a cell's column and row.
func (g Grid) LocateCell(cell int) image.Point { return image.Pt(cell%g.Columns, cell/g.Columns) }

// FindNeighbor returns the adjacent cell in a direction, ignoring walls. ok is
// false at the border.
func (g Grid) FindNeighbor(cell int, d Direction) (next int, ok bool) {
	switch d {
	case Up:
		return cell - g.Columns, cell >= g.Columns
	case Right:
		return cell + 1, cell%g.Columns < g.Columns-1
	case Down:
		return cell + g.Columns, cell < (g.Rows-1)*g.Columns
	}
	return cell - 1, cell%g.Columns > 0
}

// FindMoves returns the moves that lead from start to goal.
func (g Grid) FindMoves(start, goal int) []Direction {
	moves, _ := g.extendMoves(start, goal, make([]Direction, 0, g.CellCount()))
	return moves
}

// extendMoves continues a depth-first search whose moves have led to cell. A perfect
// maze has no cycles, so it needs no visited set: it only never reverses a move.
func (g Grid) extendMoves(cell, goal int, moves []Direction) (extended []Direction, found bool) {
	if cell == goal {
		return moves, true
	}
	for d := range DirectionCount {
		if !g.IsOpen(cell, d) || len(moves) > 0 && d == moves[len(moves)-1].Opposite() {
			continue
		}
		next, _ := g.FindNeighbor(cell, d)
		if extended, found := g.extendMoves(next, goal, append(moves, d)); found {
			return extended, true
		}
	}
	return nil, false
}

// ListCells returns the cells that moves pass through, including start.
func (g Grid) ListCells(start int, moves []Direction) []int {
	cells := append(make([]int, 0, len(moves)+1), start)
	for i, d := range moves {
		next, _ := g.FindNeighbor(cells[i], d)
		cells = append(cells, next)
	}
	return cells
}

// FormatPosition names a column and row as a spreadsheet does: b1 is to the right of a1.
func FormatPosition(position image.Point) string {
	return string([]byte{'a' + byte(position.X), '1' + byte(position.Y)})
}

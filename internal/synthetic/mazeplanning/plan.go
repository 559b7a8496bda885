package mazeplanning

import (
	"image"
	"math/rand/v2"

	"sketchlab/internal/synthetic/internal/grid"
)

const (
	minPlanActions    = 4
	maxSegmentActions = 6
)

// An opening is a gap in the outer wall. Its fields are hashed into image keys, in order.
type opening struct {
	cell int
	side grid.Direction
}

func sampleOpening(maze grid.Grid, random *rand.Rand) opening {
	for {
		cell := random.IntN(maze.CellCount())
		side := grid.Direction(random.IntN(int(grid.DirectionCount)))
		if _, hasNeighbor := maze.FindNeighbor(cell, side); !hasNeighbor {
			return opening{cell, side}
		}
	}
}

// A plan is the path from outside a maze's entrance to the cell at its exit.
type plan struct {
	maze           grid.Grid
	entrance, exit opening
	cells          []int
	moves          []grid.Direction // between cells
	legs           []leg
	offset         image.Point // the column and row of the maze's first cell on the canvas
}

// A leg is one "go forward", preceded by a turn if the heading changes.
type leg struct {
	previousHeading, heading grid.Direction
	start, end               int // it enters plan.cells[start:end]
}

func newPlan(maze grid.Grid, entrance, exit opening) plan {
	moves := maze.FindMoves(entrance.cell, exit.cell)
	p := plan{maze: maze, entrance: entrance, exit: exit, cells: maze.ListCells(entrance.cell, moves), moves: moves}
	previousHeading := p.getHeading(0)
	start := 0
	for i, cell := range p.cells {
		heading := p.getHeading(i)
		side := heading.Clockwise()
		if maze.IsOpen(cell, side) || maze.IsOpen(cell, side.Opposite()) || cell == exit.cell {
			p.legs = append(p.legs, leg{previousHeading, heading, start, i + 1})
			previousHeading = heading
			start = i + 1
		}
	}
	return p
}

// locateCell returns a cell's column and row on the canvas.
func (p plan) locateCell(cell int) image.Point { return p.maze.LocateCell(cell).Add(p.offset) }

// getHeading returns the direction in which the path enters p.cells[index].
func (p plan) getHeading(index int) grid.Direction {
	if index == 0 {
		return p.entrance.side.Opposite()
	}
	return p.moves[index-1]
}

// hasWall reports whether a side of a cell is neither a passage nor an opening.
func (p plan) hasWall(cell int, side grid.Direction) bool {
	return !p.maze.IsOpen(cell, side) && p.entrance != opening{cell, side} && p.exit != opening{cell, side}
}

// splitSegments greedily groups the legs into segments of at most maxSegmentActions.
// Each ends with "go forward", and only the last can have fewer than five actions.
func (p plan) splitSegments() [][]leg {
	var segments [][]leg
	start := 0
	for i := range p.legs {
		if len(listActions(p.legs[start:i+1])) > maxSegmentActions {
			segments = append(segments, p.legs[start:i])
			start = i
		}
	}
	return append(segments, p.legs[start:])
}

func listActions(legs []leg) []string {
	actions := make([]string, 0, 2*len(legs))
	for _, l := range legs {
		switch l.heading {
		case l.previousHeading:
			actions = append(actions, goForward)
		case l.previousHeading.Clockwise():
			actions = append(actions, turnRight, goForward)
		default:
			actions = append(actions, turnLeft, goForward)
		}
	}
	return actions
}

func formatActions(legs []leg) string { return joinActions(listActions(legs)) }

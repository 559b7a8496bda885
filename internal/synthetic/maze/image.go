package maze

import (
	"crypto/sha256"
	"fmt"
	"image"

	"sketchlab/engine/picture"
	"sketchlab/internal/synthetic/internal/grid"
)

// The upper half of a cell's background encodes its row, and the lower half its column,
// for a vision tower without absolute position embeddings.
var (
	rowRegion    = image.Rect(0, 0, 8, 4)
	columnRegion = image.Rect(0, 4, 8, 8)

	// None of the first four colors is a blend of the others, so each is linearly separable.
	indexColors = [maxSize]grid.Color{
		{255, 255, 255}, {255, 90, 90}, {90, 255, 90}, {90, 90, 255},
		{255, 255, 90}, {255, 90, 255}, {90, 255, 255}, {90, 90, 90},
	}
)

// A puzzleImage is a [picture.Source]: the input image or, with the path, the sketch.
type puzzleImage struct {
	puzzle   puzzle
	showPath bool
}

func (s puzzleImage) Key() picture.Key {
	p := s.puzzle
	return sha256.Sum256(fmt.Appendf(nil, "maze %d %d %x %d %d %t", version, p.maze.Columns, p.maze.Passages, p.start(), p.goal(), s.showPath))
}

func (s puzzleImage) Decode() (*picture.RGB, error) {
	p := s.puzzle
	canvas := picture.New(p.maze.Columns*grid.CellPixels, p.maze.Rows*grid.CellPixels)
	fillRegion := func(cell int, region image.Rectangle, color grid.Color) {
		grid.FillRectangle(canvas, region.Add(p.maze.LocateCell(cell).Mul(grid.CellPixels)), color)
	}
	for cell := range p.maze.CellCount() {
		position := p.maze.LocateCell(cell)
		fillRegion(cell, rowRegion, indexColors[position.Y])
		fillRegion(cell, columnRegion, indexColors[position.X])
		for side := range grid.DirectionCount {
			if !p.maze.IsOpen(cell, side) {
				fillRegion(cell, grid.WallRegions[side], grid.WallColor)
			}
		}
	}
	if s.showPath {
		for i, move := range p.moves {
			fillRegion(p.cells[i], grid.PathRegions[move], grid.PathColor)
			fillRegion(p.cells[i+1], grid.PathRegions[move.Opposite()], grid.PathColor)
		}
	}
	fillRegion(p.start(), grid.CenterRegion, grid.StartColor)
	fillRegion(p.goal(), grid.CenterRegion, grid.GoalColor)
	return canvas, nil
}

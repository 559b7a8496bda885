package mazeplanning

import (
	"image"
	"slices"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic/internal/grid"
)

// findOtherPath returns the sketch of the first path from the entrance to any cell
// that satisfies predicate, or nil.
func findOtherPath(target progressImage, predicate func(cells []int) bool) []picture.Source {
	p := target.plan
	for goal := range p.maze.CellCount() {
		p.moves = p.maze.FindMoves(p.entrance.cell, goal)
		p.cells = p.maze.ListCells(p.entrance.cell, p.moves)
		if predicate(p.cells) {
			return []picture.Source{progressImage{p, len(p.cells), target.cellPixels}}
		}
	}
	return nil
}

func TestVisualMetricsInBothStyles(t *testing.T) {
	const unchecked = -1
	for _, test := range []struct {
		name                           string
		drawSketches                   func(references []picture.Source, target progressImage) []picture.Source // nil skips the maze
		expectedSolved, expectedLayout float64
	}{
		{"reference sketches", func(references []picture.Source, _ progressImage) []picture.Source { return references }, 100, 100},
		{"no path", func(_ []picture.Source, target progressImage) []picture.Source {
			if len(target.plan.cells) < 5 {
				return nil
			}
			target.reachedCount = 0
			return []picture.Source{target}
		}, 0, 100},
		{"wrong path", func(_ []picture.Source, target progressImage) []picture.Source {
			path := target.plan.cells
			return findOtherPath(target, func(cells []int) bool {
				return len(path) >= 5 && !slices.Contains(path, cells[len(cells)-1]) && !slices.Contains(cells, path[len(path)-4])
			})
		}, 0, 100},
		{"overshoot", func(_ []picture.Source, target progressImage) []picture.Source {
			return findOtherPath(target, func(cells []int) bool {
				return len(cells) == target.reachedCount+2 && cells[target.reachedCount-1] == target.plan.exit.cell
			})
		}, 0, 100},
		{"no wall on the right", func(_ []picture.Source, target progressImage) []picture.Source {
			p := target.plan
			// The canvas clips half of a wall on its edge, and a short one then has under 200 pixels.
			isClipped := p.offset.X > 0 && p.offset.X+p.maze.Columns == maxSize
			if isClipped || p.entrance.side == grid.Right || p.exit.side == grid.Right {
				return nil
			}
			edge := (p.offset.X + p.maze.Columns) * target.cellPixels
			if target.cellPixels != smallCellPixels {
				edge += target.cellPixels / 2
			}
			sketch, _ := target.Decode()
			grid.FillRectangle(sketch, image.Rect(edge-target.cellPixels/4, 0, sketch.Width, sketch.Height), backgroundColor)
			return []picture.Source{sketch}
		}, unchecked, 0},
		{"blank", func(_ []picture.Source, target progressImage) []picture.Source {
			if len(target.plan.cells) < 5 {
				return nil
			}
			return []picture.Source{newCanvas(image.Pt(48, 48))}
		}, 0, 0},
	} {
		for _, cellPixels := range []int{smallCellPixels, paperCellPixels} {
			items, _ := Task{}.GenerateItems(getAllSizesOptions(cellPixels), 24)
			var responses []score.Response
			for i := range items.Len() {
				item, _ := items.At(i)
				target := item.Sketches[len(item.Sketches)-1].(progressImage)
				if sketches := test.drawSketches(item.Sketches, target); sketches != nil {
					drawing := &score.Drawing{Input: item.Images[0], Target: target, Sketches: sketches}
					responses = append(responses, score.Response{Reference: item.Reference, Drawing: drawing})
				}
			}
			metrics := scoreResponses(t, items.Rule(), responses)
			if metrics[2].Value != test.expectedSolved && test.expectedSolved != unchecked || metrics[3].Value != test.expectedLayout {
				t.Errorf("%s, cell_pixels=%d, %d mazes: got visual success %g and layout consistency %g, expected %g and %g",
					test.name, cellPixels, len(responses), metrics[2].Value, metrics[3].Value, test.expectedSolved, test.expectedLayout)
			}
		}
	}
}

package grid

import (
	"math/bits"
	"testing"

	"sketchlab/internal/synthetic"
)

func TestGenerateReturnsSpanningTree(t *testing.T) {
	for size := MinSize; size <= 8; size++ {
		g := Generate(size, size, false, synthetic.NewRandom(0, size))
		degreeSum := 0
		for cell, passages := range g.Passages {
			degreeSum += bits.OnesCount8(passages)
			if cells := g.ListCells(0, g.FindMoves(0, cell)); cells[len(cells)-1] != cell {
				t.Errorf("size %d: cell %d is unreachable", size, cell)
			}
		}
		if expected := size*size - 1; degreeSum != 2*expected {
			t.Errorf("size %d: got %d passages, expected %d", size, degreeSum/2, expected)
		}
	}
}

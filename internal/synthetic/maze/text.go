package maze

import (
	"image"
	"strings"

	"sketchlab/internal/synthetic/internal/grid"
)

const question = "Solve the maze."

// listTokens returns a vocabulary in which every word of the task, with its leading
// space, is one token. A thought never starts with a cell name, so each cell needs one
// token. A move needs a second one, without the space, to follow <answer>.
func listTokens() []string {
	tokens := []string{"<think>", "</think>", "<answer>", "</answer>", "Solve", " the", " maze", "from", " to", "path"}
	for move := range grid.DirectionCount {
		tokens = append(tokens, move.Name(), " "+move.Name())
	}
	for row := range maxSize {
		for column := range maxSize {
			tokens = append(tokens, " "+grid.FormatPosition(image.Pt(column, row)))
		}
	}
	return tokens
}

func (p puzzle) formatCell(cell int) string { return grid.FormatPosition(p.maze.LocateCell(cell)) }

// formatEndpoints returns the thought before the sketch: "from a1 to b2".
func (p puzzle) formatEndpoints() string {
	return "from " + p.formatCell(p.start()) + " to " + p.formatCell(p.goal())
}

// formatPath returns the thought after the sketch: "path a1 b1 b2".
func (p puzzle) formatPath() string {
	words := []string{"path"}
	for _, cell := range p.cells {
		words = append(words, p.formatCell(cell))
	}
	return strings.Join(words, " ")
}

// formatAnswer returns the moves: "right down".
func (p puzzle) formatAnswer() string {
	words := make([]string, len(p.moves))
	for i, move := range p.moves {
		words[i] = move.Name()
	}
	return strings.Join(words, " ")
}

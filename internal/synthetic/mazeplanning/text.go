package mazeplanning

import (
	"fmt"
	"strings"

	"sketchlab/internal/synthetic/internal/grid"
)

// A textStyle is the prompt and the response format of generated samples.
type textStyle struct {
	question        string
	describeSegment func(p plan, segment []leg) string // the text before a segment's actions
	formatAnswer    func(plan) string
}

var (
	compactStyle = textStyle{"Plan the maze.", plan.describeCompactly, func(plan) string { return "done" }}
	paperStyle   = textStyle{paperQuestion, plan.describeInSentences, func(p plan) string { return formatActions(p.legs) }}
)

const paperQuestion = "Find the way through this maze, from the green triangle to the red disc. " +
	"You start outside the maze, facing where the triangle points. " +
	`"go forward" moves to the next corner or junction; "turn left" and "turn right" turn on the spot. ` +
	"Plan a few actions at a time, and list each group between <actions> and </actions>."

// cellGlyphs show a cell's open sides. Bit d of an index is set if direction d is open.
var cellGlyphs = strings.Fields("· ╵ ╶ └ ╷ │ ┌ ├ ╴ ┘ ─ ┴ ┐ ┤ ┬ ┼")

// listTokens returns the tokens that the compact style needs besides the base
// vocabulary. Every action, with the comma before it, is one token.
func listTokens() []string {
	tokens := []string{
		"Plan", " facing", ":", "done", actionsStartTag, actionsEndTag,
		goForward, turnLeft, turnRight, ", " + goForward, ", " + turnLeft, ", " + turnRight,
	}
	for _, glyph := range cellGlyphs {
		tokens = append(tokens, " "+glyph)
	}
	return tokens
}

// describeCell returns a cell's name and the glyph of its open sides. With that
// supervision, a tiny model learns to attend to walls in far fewer steps.
func (p plan) describeCell(cell int) string {
	openSides := 0
	for side := range grid.DirectionCount {
		if !p.hasWall(cell, side) {
			openSides |= 1 << side
		}
	}
	return grid.FormatPosition(p.locateCell(cell)) + " " + cellGlyphs[openSides]
}

// describeCompactly lists each leg's direction and the cells that it enters, so that
// the text alone determines the actions:
//
//	from b1 │ to d3 facing down: down b1 │ b2 └ right c2 ┬
func (p plan) describeCompactly(segment []leg) string {
	var text strings.Builder
	start := p.cells[max(segment[0].start-1, 0)]
	goal := grid.FormatPosition(p.locateCell(p.exit.cell))
	fmt.Fprintf(&text, "from %s to %s facing %s:", p.describeCell(start), goal, segment[0].previousHeading.Name())
	for _, l := range segment {
		text.WriteString(" " + l.heading.Name())
		for _, cell := range p.cells[l.start:l.end] {
			text.WriteString(" " + p.describeCell(cell))
		}
	}
	return text.String()
}

// describeInSentences gives the number of actions, and then each leg.
func (p plan) describeInSentences(segment []leg) string {
	phrases := make([]string, len(segment))
	for i, l := range segment {
		phrases[i] = fmt.Sprintf("%s %s to %s", l.heading.Name(), formatCount(l.end-l.start, "cell"), p.describeLegEnd(l))
	}
	return fmt.Sprintf("The next part takes %s.\nThe way leads %s.\nSo: ",
		formatCount(len(listActions(segment)), "action"), strings.Join(phrases, ", then "))
}

func (p plan) describeLegEnd(l leg) string {
	cell := p.cells[l.end-1]
	side := l.heading.Clockwise()
	switch {
	case cell == p.exit.cell:
		return "the goal"
	case p.maze.IsOpen(cell, l.heading) || p.maze.IsOpen(cell, side) && p.maze.IsOpen(cell, side.Opposite()):
		return "a junction"
	}
	return "a corner"
}

func formatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

package mazeplanning

import (
	"crypto/sha256"
	"fmt"
	"image"

	"sketchlab/engine/picture"
	"sketchlab/internal/synthetic/internal/grid"
)

var (
	backgroundColor = grid.Color{255, 255, 255}
	arrowColor      = grid.Color{0, 0, 128}
)

// indexColors encode a small cell's position for a vision tower without absolute
// position embeddings: the top corner pixels give its column, and the bottom ones its
// row. They lie on the walls, because the visual metrics ignore the surroundings of
// any non-white pixel. Two pairs differ in at least three channels, and none has the
// goal's color.
var indexColors = [maxSize][2]grid.Color{
	{{0, 0, 0}, {0, 0, 0}},
	{{0, 0, 255}, {0, 255, 255}},
	{{0, 255, 0}, {255, 0, 255}},
	{{0, 255, 255}, {255, 255, 0}},
	{{255, 0, 255}, {255, 0, 255}},
	{{255, 255, 0}, {0, 255, 255}},
}

// arrowRegions are the two rectangles of a small cell's arrowhead, for each heading.
var arrowRegions = [grid.DirectionCount][2]image.Rectangle{
	grid.Up:    {image.Rect(2, 4, 6, 6), image.Rect(3, 2, 5, 4)},
	grid.Right: {image.Rect(2, 2, 4, 6), image.Rect(4, 3, 6, 5)},
	grid.Down:  {image.Rect(2, 2, 6, 4), image.Rect(3, 4, 5, 6)},
	grid.Left:  {image.Rect(4, 2, 6, 6), image.Rect(2, 3, 4, 5)},
}

// A progressImage is a [picture.Source]: a maze with a prefix of its path.
type progressImage struct {
	plan         plan
	reachedCount int // the length of the prefix, in cells
	cellPixels   int
}

// listImages returns the input image, and the sketch after each segment.
func (p plan) listImages(cellPixels int) (images, sketches []picture.Source) {
	for _, segment := range p.splitSegments() {
		sketches = append(sketches, progressImage{p, segment[len(segment)-1].end, cellPixels})
	}
	return []picture.Source{progressImage{p, 0, cellPixels}}, sketches
}

func (s progressImage) Key() picture.Key {
	p := s.plan
	return sha256.Sum256(fmt.Appendf(nil, "mazeplanning %d %d %x %v %v %v %d %d",
		version, p.maze.Columns, p.maze.Passages, p.offset, p.entrance, p.exit, s.reachedCount, s.cellPixels))
}

func (s progressImage) Decode() (*picture.RGB, error) {
	if s.cellPixels == smallCellPixels {
		return s.drawSmallStyle(), nil
	}
	return s.drawPaperStyle(), nil
}

func newCanvas(size image.Point) *picture.RGB {
	canvas := picture.New(size.X, size.Y)
	grid.FillRectangle(canvas, image.Rectangle{Max: size}, backgroundColor)
	return canvas
}

// drawSmallStyle uses a canvas of the largest maze's size, so that every image has
// the same number of tokens, one for each cell.
func (s progressImage) drawSmallStyle() *picture.RGB {
	p := s.plan
	canvas := newCanvas(image.Pt(maxSize, maxSize).Mul(smallCellPixels))
	fillRegion := func(cell int, region image.Rectangle, color grid.Color) {
		grid.FillRectangle(canvas, region.Add(p.locateCell(cell).Mul(smallCellPixels)), color)
	}
	for cell := range p.maze.CellCount() {
		for side, wall := range grid.WallRegions {
			if side := grid.Direction(side); p.hasWall(cell, side) {
				// A wall is two pixels thick, as upscaling would turn a single pixel gray.
				fillRegion(cell, wall.Union(wall.Add(side.Offset())), grid.WallColor)
			}
		}
	}
	for cell := range p.maze.CellCount() {
		position := p.locateCell(cell)
		for y, pair := range [][2]grid.Color{indexColors[position.X], indexColors[position.Y]} {
			for x, color := range pair {
				fillRegion(cell, image.Rect(0, 0, 1, 1).Add(image.Pt(x, y).Mul(smallCellPixels-1)), color)
			}
		}
	}
	fillRegion(p.exit.cell, grid.CenterRegion, grid.GoalColor)
	for i, cell := range p.cells[:s.reachedCount] {
		fillRegion(cell, grid.PathRegions[p.getHeading(i).Opposite()], grid.PathColor)
		if i > 0 {
			fillRegion(p.cells[i-1], grid.PathRegions[p.getHeading(i)], grid.PathColor)
		}
	}
	last := max(s.reachedCount-1, 0)
	for _, region := range arrowRegions[p.getHeading(last)] {
		fillRegion(p.cells[last], region, grid.StartColor)
	}
	return canvas
}

// drawPaperStyle draws thin walls on the grid lines, inside a margin of half a cell.
func (s progressImage) drawPaperStyle() *picture.RGB {
	p := s.plan
	canvas := newCanvas(image.Pt(p.maze.Columns+1, p.maze.Rows+1).Mul(s.cellPixels))
	getCenter := func(cell int) image.Point { return p.locateCell(cell).Add(image.Pt(1, 1)).Mul(s.cellPixels) }
	getHalfStep := func(d grid.Direction) image.Point { return d.Offset().Mul(s.cellPixels / 2) }
	for cell := range p.maze.CellCount() {
		for side := range grid.DirectionCount {
			if p.hasWall(cell, side) {
				midpoint := getCenter(cell).Add(getHalfStep(side))
				halfWall := getHalfStep(side.Clockwise())
				drawLine(canvas, midpoint.Sub(halfWall), midpoint.Add(halfWall), (s.cellPixels+15)/16, grid.WallColor)
			}
		}
	}
	drawDisc(canvas, getCenter(p.exit.cell), s.cellPixels/4, grid.GoalColor)
	position := getCenter(p.entrance.cell).Add(getHalfStep(p.entrance.side))
	drawArrowhead(canvas, position, p.getHeading(0), s.cellPixels/3, grid.PathColor)
	for _, cell := range p.cells[:s.reachedCount] {
		drawLine(canvas, position, getCenter(cell), s.cellPixels/10, grid.PathColor)
		position = getCenter(cell)
	}
	if s.reachedCount > 0 {
		heading := p.getHeading(s.reachedCount - 1)
		drawArrowhead(canvas, position.Add(heading.Offset().Mul(s.cellPixels/5)), heading, s.cellPixels/3, arrowColor)
	}
	return canvas
}

// drawLine draws a horizontal or vertical line of width 2 × radius.
func drawLine(canvas *picture.RGB, from, to image.Point, radius int, color grid.Color) {
	grid.FillRectangle(canvas, image.Rectangle{Min: from, Max: to}.Canon().Inset(-radius), color)
}

func drawDisc(canvas *picture.RGB, center image.Point, radius int, color grid.Color) {
	for y := -radius; y <= radius; y++ {
		for x := 0; x*x+y*y <= radius*radius; x++ {
			grid.FillRectangle(canvas, image.Rect(-x, y, x+1, y+1).Add(center), color)
		}
	}
}

// drawArrowhead fills a triangle whose width is 4/3 of its length.
func drawArrowhead(canvas *picture.RGB, tip image.Point, heading grid.Direction, length int, color grid.Color) {
	for i := 1; i < length; i++ {
		midpoint := tip.Sub(heading.Offset().Mul(i))
		halfWidth := heading.Clockwise().Offset().Mul(i * 2 / 3)
		drawLine(canvas, midpoint.Sub(halfWidth), midpoint.Add(halfWidth), 1, color)
	}
}

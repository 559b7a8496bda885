package smolvlm

import (
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// SplitImage returns an image's tiles followed by the whole image, and the grid of tiles.
// It resizes as many times as transformers does, since each resize changes the pixels.
func (t *Tower) SplitImage(image *picture.RGB, maxTokens int) (views []*picture.RGB, grid plugins.Grid) {
	size, filter := t.tileSize, t.vit.Processor.Filter
	grid, longestEdge := t.chooseTiling(image, maxTokens)
	width, height := scaleLongestEdge(image.Width, image.Height, longestEdge, 2)
	whole := image.Resize(width, height, filter)
	if grid.Len() > 0 {
		whole = whole.Resize(grid.Cols*size, grid.Rows*size, filter)
	}
	for i := range grid.Len() {
		views = append(views, whole.Crop(i%grid.Cols*size, i/grid.Cols*size, size, size))
	}
	return append(views, whole.Resize(size, size, filter)), grid
}

// chooseTiling returns the largest grid of tiles within maxTokens, and the length to
// which the image's longest edge is first resized.
func (t *Tower) chooseTiling(image *picture.RGB, maxTokens int) (grid plugins.Grid, longestEdge int) {
	for edge := t.longestEdge; t.useTiles && edge > t.tileSize; edge = (t.countTiles(edge) - 1) * t.tileSize {
		width, height := scaleLongestEdge(image.Width, image.Height, edge, 2)
		width, height = scaleLongestEdge(width, height, t.countTiles(edge)*t.tileSize, t.tileSize)
		grid = plugins.Grid{Rows: height / t.tileSize, Cols: width / t.tileSize}
		if (grid.Len()+1)*t.tokensPerView() <= maxTokens {
			return grid, edge
		}
	}
	return plugins.Grid{}, t.longestEdge
}

// countTiles returns how many tiles cover an edge.
func (t *Tower) countTiles(pixels int) int { return (pixels + t.tileSize - 1) / t.tileSize }

// scaleLongestEdge sets the longest edge to length, and rounds the other up to a
// multiple. Its floating-point steps are those of transformers.
func scaleLongestEdge(width, height, length, multiple int) (int, int) {
	roundUp := func(edge float64) int { return max(1, (int(edge)+multiple-1)/multiple) * multiple }
	aspectRatio := float64(width) / float64(height)
	if width >= height {
		return length, roundUp(float64(length) / aspectRatio)
	}
	return roundUp(float64(length) * aspectRatio), length
}

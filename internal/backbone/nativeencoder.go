package backbone

import (
	"cmp"

	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A NativeEncoder is the [ImageEncoder] of a tower that keeps an image's size and
// aspect ratio, within the limits.
type NativeEncoder struct {
	ViT    *models.NativeViT
	Folder *models.Folder
}

// ResolveLimits moves the processor's other limit if the user's one would cross it.
func (e NativeEncoder) ResolveLimits(l ImageLimits) (ImageLimits, error) {
	defaults := e.defaultLimits()
	l.MaxTokens = cmp.Or(l.MaxTokens, max(defaults.MaxTokens, l.MinTokens))
	l.MinTokens = cmp.Or(l.MinTokens, min(defaults.MinTokens, l.MaxTokens))
	return l, nil
}

func (e NativeEncoder) tokenArea() int { return e.ViT.Config.TokenSide() * e.ViT.Config.TokenSide() }

// defaultLimits returns the processor's limits, in whole tokens.
func (e NativeEncoder) defaultLimits() ImageLimits {
	area := e.tokenArea()
	return ImageLimits{MinTokens: (e.ViT.MinPixels + area - 1) / area, MaxTokens: max(1, e.ViT.MaxPixels/area)}
}

// convertToPixels returns the bounds on an image's area. The processor's own need not
// be whole tokens, which affects the resulting sizes.
func (e NativeEncoder) convertToPixels(l ImageLimits) (minPixels, maxPixels int) {
	if l == e.defaultLimits() {
		return e.ViT.MinPixels, e.ViT.MaxPixels
	}
	return l.MinTokens * e.tokenArea(), l.MaxTokens * e.tokenArea()
}

func (e NativeEncoder) newResizeFunc(l ImageLimits) models.ResizeFunc {
	minPixels, maxPixels := e.convertToPixels(l)
	return func(width, height int) (int, int, error) {
		return picture.FitGrid(width, height, e.ViT.Config.TokenSide(), minPixels, maxPixels)
	}
}

// Encode implements [ImageEncoder].
func (e NativeEncoder) Encode(images []*picture.RGB, l ImageLimits) ([]plugins.Features, error) {
	if side := e.ViT.Config.TokenSide(); l.Grid.Len() > 0 {
		images = ResizeImages(images, l.Grid.Cols*side, l.Grid.Rows*side)
	}
	return ConvertFeatures(e.ViT.Encode(images, e.newResizeFunc(l)))
}

// InferShape implements [ImageEncoder].
func (e NativeEncoder) InferShape(image *picture.RGB, l ImageLimits) (int, plugins.Grid, error) {
	if l.Grid.Len() > 0 {
		return l.Grid.Len(), l.Grid, nil
	}
	width, height, err := e.newResizeFunc(l)(image.Width, image.Height)
	side := e.ViT.Config.TokenSide()
	grid := plugins.Grid{Rows: height / side, Cols: width / side}
	return grid.Len(), grid, err
}

// Fingerprint implements [ImageEncoder].
func (e NativeEncoder) Fingerprint() (string, error) { return e.Folder.Fingerprint() }

// ExportLimits implements [ProcessorExporter].
func (e NativeEncoder) ExportLimits(l ImageLimits) map[string]any {
	minPixels, maxPixels := e.convertToPixels(l)
	return jsonObject{"min_pixels": minPixels, "max_pixels": maxPixels, "size": jsonObject{"shortest_edge": minPixels, "longest_edge": maxPixels}}
}

package smolvlm

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// A Tower is a ViT that encodes an image's tiles and then the whole image, followed by
// a pixel shuffle. The grid of its features counts tiles, and is empty without any.
type Tower struct {
	vit         *models.ViT
	dir         *models.Folder
	scaleFactor int // a token is scaleFactor × scaleFactor patches
	tileSize    int // in pixels
	useTiles    bool
	longestEdge int // to which an image is first resized, if the token limit allows
}

// LoadTower returns the tower of a SmolVLM model.
func LoadTower(b engine.Backend, f *models.Folder) (*Tower, error) {
	vit, err := models.ConfigureViT(f,
		models.ViTConfig{HiddenSize: 1152, IntermediateSize: 3072, Layers: 12, Heads: 16, ImageSize: 224, PatchSize: 32, ActivationName: "gelu_pytorch_tanh", Epsilon: 1e-6},
		models.ImageProcessor{Size: models.ImageSize{LongestEdge: 4 * 364}, Resample: models.ResampleLanczos, Mean: models.StandardMean, Std: models.StandardStd})
	if err != nil {
		return nil, err
	}
	c := struct {
		ScaleFactor int `json:"scale_factor"`
	}{2}
	tiling := struct {
		Enabled  bool             `json:"do_image_splitting"`
		TileSize models.ImageSize `json:"max_image_size"`
	}{true, models.ImageSize{LongestEdge: 364}}
	p := vit.Processor
	tileSize := vit.Config.ImageSize
	switch err := cmp.Or(p.Settings.Decode(&tiling), f.Config.Decode(&c)); {
	case err != nil:
		return nil, err
	case c.ScaleFactor < 1 || vit.Config.PatchesPerSide()%c.ScaleFactor != 0:
		return nil, f.Config.Errorf("scale_factor %d does not divide a tile's %d patches a side", c.ScaleFactor, vit.Config.PatchesPerSide())
	case tiling.TileSize.LongestEdge != tileSize:
		return nil, p.Settings.Errorf("max_image_size is %d, but the model's image_size is %d", tiling.TileSize.LongestEdge, tileSize)
	case p.Size.LongestEdge < 1:
		return nil, p.Settings.Errorf("size has no longest_edge")
	}
	const maxEdge = 4096 // as in transformers
	t := &Tower{vit: vit, dir: f, scaleFactor: c.ScaleFactor, tileSize: tileSize, useTiles: tiling.Enabled, longestEdge: min(p.Size.LongestEdge, maxEdge)}
	p.Size = models.ImageSize{Height: tileSize, Width: tileSize} // the ViT gets only tiles
	p.Crop = false
	return t, vit.LoadSigLIPWeights(b, f, false)
}

func (t *Tower) featureSize() int { return t.scaleFactor * t.scaleFactor * t.vit.Config.HiddenSize }

// tokensPerView returns the token count of one tile, or of the whole image.
func (t *Tower) tokensPerView() int {
	side := t.vit.Config.PatchesPerSide() / t.scaleFactor
	return side * side
}

// ResolveLimits ignores MinTokens: the processor already upscales every image.
func (t *Tower) ResolveLimits(l backbone.ImageLimits) (backbone.ImageLimits, error) {
	minTokens, maxTokens := t.tokensPerView(), t.tokensPerView()
	if n := t.countTiles(t.longestEdge); t.useTiles && n > 1 {
		maxTokens *= n*n + 1
	}
	if l.MaxTokens > 0 && l.MaxTokens < minTokens {
		return l, fmt.Errorf("%s gives an image at least %d tokens, which exceeds the limit of %d", t.dir.Dir, minTokens, l.MaxTokens)
	}
	return backbone.ImageLimits{MinTokens: minTokens, MaxTokens: min(cmp.Or(l.MaxTokens, maxTokens), maxTokens)}, nil
}

// Encode returns each image's tokens: those of its tiles, row by row, and then those of the whole image.
func (t *Tower) Encode(images []*picture.RGB, l backbone.ImageLimits) ([]plugins.Features, error) {
	features := make([]plugins.Features, len(images))
	for i, image := range images {
		views, grid := t.SplitImage(image, l.MaxTokens)
		encoded, err := t.vit.Encode(views)
		if err != nil {
			return nil, err
		}
		rowCount := len(views) * t.tokensPerView()
		data := make([]float32, 0, rowCount*t.featureSize())
		for _, view := range encoded {
			data = t.appendShuffled(data, view)
		}
		features[i] = plugins.Features{Tokens: engine.Matrix{Rows: rowCount, Cols: t.featureSize(), Data: data}, Grid: grid}
	}
	return features, nil
}

// appendShuffled appends a view's tokens to data: each is a square of patches, concatenated.
func (t *Tower) appendShuffled(data []float32, view models.Features) []float32 {
	for y := 0; y < view.Rows; y += t.scaleFactor {
		for x := 0; x < view.Cols; x += t.scaleFactor {
			for dy := range t.scaleFactor {
				start := (y+dy)*view.Cols + x
				data = append(data, view.Tokens.Slice(start, start+t.scaleFactor).Data...)
			}
		}
	}
	return data
}

// InferShape implements [backbone.ImageEncoder].
func (t *Tower) InferShape(image *picture.RGB, l backbone.ImageLimits) (int, plugins.Grid, error) {
	grid, _ := t.chooseTiling(image, l.MaxTokens)
	return (grid.Len() + 1) * t.tokensPerView(), grid, nil
}

// Fingerprint implements [backbone.ImageEncoder].
func (t *Tower) Fingerprint() (string, error) { return t.dir.Fingerprint() }

// ExportLimits implements [backbone.ProcessorExporter].
func (t *Tower) ExportLimits(l backbone.ImageLimits) map[string]any {
	tilesPerSide := int(math.Sqrt(float64(l.MaxTokens/t.tokensPerView() - 1)))
	if tilesPerSide < 2 {
		return map[string]any{"do_image_splitting": false}
	}
	return map[string]any{"size": map[string]any{"longest_edge": min(t.longestEdge, tilesPerSide*t.tileSize)}}
}

// ExpandImage implements [backbone.ImageExpander].
func (t *Tower) ExpandImage(image plugins.Features) (string, []plugins.Features) {
	const delimiter = "<fake_token_around_image>"
	var text strings.Builder
	for row := range image.Grid.Rows {
		for col := range image.Grid.Cols {
			fmt.Fprintf(&text, "%s<row_%d_col_%d>%s", delimiter, row+1, col+1, imageToken)
		}
		text.WriteString("\n")
	}
	if image.Grid.Len() > 0 {
		text.WriteString("\n")
	}
	text.WriteString(delimiter + "<global-img>" + imageToken + delimiter)

	views := make([]plugins.Features, image.Grid.Len()+1)
	for i := range views {
		views[i].Tokens = image.Tokens.Slice(i*t.tokensPerView(), (i+1)*t.tokensPerView())
	}
	return text.String(), views
}

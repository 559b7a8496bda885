package gemma3

import (
	"fmt"
	"math"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// A Tower is SigLIP's ViT followed by average pooling. It resizes every image to one square.
type Tower struct {
	ViT  *models.ViT
	dir  *models.Folder
	grid plugins.Grid // of tokens
}

// LoadTower returns the tower of a Gemma 3 model.
func LoadTower(b engine.Backend, f *models.Folder) (*Tower, error) {
	vit, err := models.ConfigureViT(f, models.SigLIPDefaults, models.ImageProcessor{
		Size: models.ImageSize{Height: 224, Width: 224}, Resample: models.ResampleBilinear, Mean: models.StandardMean, Std: models.StandardStd,
	})
	if err != nil {
		return nil, err
	}
	c := struct {
		TokenCount int `json:"mm_tokens_per_image"`
	}{256}
	if err := f.Config.Decode(&c); err != nil {
		return nil, err
	}
	side := int(math.Sqrt(float64(max(c.TokenCount, 1))))
	if patches := vit.Config.PatchesPerSide(); side*side != c.TokenCount || patches%side != 0 {
		return nil, f.Config.Errorf("mm_tokens_per_image %d is not a square that divides %d × %[2]d patches", c.TokenCount, patches)
	}
	return &Tower{vit, f, plugins.Grid{Rows: side, Cols: side}}, vit.LoadSigLIPWeights(b, f, false)
}

// ResolveLimits ignores MinTokens: every image has the same token count.
func (t *Tower) ResolveLimits(l backbone.ImageLimits) (backbone.ImageLimits, error) {
	switch {
	case l.Grid.Len() > 0 && l.Grid != t.grid:
		return l, fmt.Errorf("%s gives every image a grid of %d × %[2]d tokens, not %d × %d", t.dir.Dir, t.grid.Rows, l.Grid.Rows, l.Grid.Cols)
	case l.MaxTokens > 0 && l.MaxTokens < t.grid.Len():
		return l, fmt.Errorf("%s gives every image %d tokens, which exceeds the limit of %d", t.dir.Dir, t.grid.Len(), l.MaxTokens)
	}
	return backbone.ImageLimits{MinTokens: t.grid.Len(), MaxTokens: t.grid.Len(), Grid: l.Grid}, nil
}

// Encode implements [backbone.ImageEncoder].
func (t *Tower) Encode(images []*picture.RGB, l backbone.ImageLimits) ([]plugins.Features, error) {
	if l.Grid.Len() > 0 {
		images = backbone.ResizeImages(images, t.ViT.Config.ImageSize, t.ViT.Config.ImageSize)
	}
	features := make([]plugins.Features, 0, len(images))
	for batch := range slices.Chunk(images, t.ViT.BatchSize()) { // pooling each batch bounds the memory
		encoded, err := t.ViT.Encode(batch)
		if err != nil {
			return nil, err
		}
		for _, patches := range encoded {
			features = append(features, t.poolPatches(patches))
		}
	}
	return features, nil
}

func (t *Tower) poolPatches(patches models.Features) plugins.Features {
	tokens := engine.NewMatrix(t.grid.Len(), patches.Tokens.Cols)
	kernel := patches.Rows / t.grid.Rows
	weight := 1 / float32(kernel*kernel)
	for i := range patches.Tokens.Rows {
		mean := tokens.Row(i/patches.Cols/kernel*t.grid.Cols + i%patches.Cols/kernel)
		for j, x := range patches.Tokens.Row(i) {
			mean[j] += weight * x
		}
	}
	return plugins.Features{Tokens: tokens, Grid: t.grid}
}

// InferShape implements [backbone.ImageEncoder].
func (t *Tower) InferShape(*picture.RGB, backbone.ImageLimits) (int, plugins.Grid, error) {
	return t.grid.Len(), t.grid, nil
}

// Fingerprint implements [backbone.ImageEncoder].
func (t *Tower) Fingerprint() (string, error) { return t.dir.Fingerprint() }

// ExpandImage implements [backbone.ImageExpander].
func (*Tower) ExpandImage(image plugins.Features) (string, []plugins.Features) {
	return "\n\n" + imageStart + imageToken + imageEnd + "\n\n", []plugins.Features{image}
}

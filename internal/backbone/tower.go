package backbone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// ImageLimits bound the token count of one image. A zero is the model's own limit.
type ImageLimits struct {
	MinTokens, MaxTokens int
	// Grid, if set, overrides both: every image is resized to it, bicubically.
	Grid plugins.Grid
}

// A Tower encodes images as the connector's input, for [Backbone.BuildPrompt]. It
// is safe for concurrent use, even while the backbone trains.
type Tower interface {
	plugins.Encoder
	// The fingerprint covers the weights and the limits, and not the seed.
	plugins.Fingerprinter
	// Limits returns the effective limits. A zero is no limit.
	Limits() ImageLimits
	// InferShapes is like Encode, but its features have no columns: they only give a
	// prompt's length. It runs no network unless the tower is a plugin.
	InferShapes([]*picture.RGB) ([]plugins.Features, error)
}

// towerVersion changes whenever the features of any tower do.
const towerVersion = 1

// Tower returns the backbone's frozen tower, with the given limits.
func (b *Backbone) Tower(limits ImageLimits) (Tower, error) {
	if b.vision.Encoder == nil {
		return nil, b.errNoTower()
	}
	const maxTokens = 1 << 16 // four times the limit of any released processor
	if low, high := limits.MinTokens, cmp.Or(limits.MaxTokens, maxTokens); low < 0 || low > high || high > maxTokens {
		return nil, fmt.Errorf("an image's token limits must be in order and from 0 to %d, not %d and %d", maxTokens, low, limits.MaxTokens)
	}
	if g := limits.Grid; g != (plugins.Grid{}) {
		if min(g.Rows, g.Cols) < 1 || g.Rows > maxTokens/g.Cols {
			return nil, fmt.Errorf("an image's grid must have from 1 to %d tokens, not %d × %d", maxTokens, g.Rows, g.Cols)
		}
		if err := b.checkImageGeneration(); err != nil {
			return nil, err
		}
		limits.MinTokens, limits.MaxTokens = g.Len(), g.Len()
	}
	limits, err := b.vision.Encoder.ResolveLimits(limits)
	if err != nil {
		return nil, err
	}
	return &tower{b, limits}, nil
}

// TowerBytes returns the size of the tower's weights in the source's files.
func (b *Backbone) TowerBytes() (size int) {
	stored := b.config.dir.Weights
	if stored == nil {
		return 0
	}
	for _, name := range stored.Names() {
		if t, err := stored.Tensor(name); err == nil && (strings.Contains(name, "visual.") || strings.Contains(name, "vision_")) {
			size += len(t.Data)
		}
	}
	return size
}

func (b *Backbone) errNoTower() error {
	return fmt.Errorf("%s is a plain language model: it needs a tower to read images", b.config.dir.Dir)
}

// checkImageGeneration returns an error unless images can be token grids of one shape,
// between a start and an end token.
func (b *Backbone) checkImageGeneration() error {
	if b.visionInfo.ImageStart != "" {
		return nil
	}
	supported := slices.DeleteFunc(listModelTypes(), func(modelType string) bool { return families[modelType].Info().ImageStart == "" })
	return fmt.Errorf("%s cannot generate images on a fixed token grid; use %s or a model of type %s", b.config.dir.Dir, Tiny, strings.Join(supported, ", "))
}

type tower struct {
	backbone *Backbone
	limits   ImageLimits
}

func (t *tower) Limits() ImageLimits { return t.limits }

func (t *tower) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	t.backbone.visionMutex.Lock()
	defer t.backbone.visionMutex.Unlock()
	return t.backbone.vision.Encoder.Encode(images, t.limits)
}

func (t *tower) InferShapes(images []*picture.RGB) (shapes []plugins.Features, err error) {
	t.backbone.visionMutex.Lock()
	defer t.backbone.visionMutex.Unlock()
	shapes = make([]plugins.Features, len(images))
	for i, image := range images {
		if shapes[i].Tokens.Rows, shapes[i].Grid, err = t.backbone.vision.Encoder.InferShape(image, t.limits); err != nil {
			return nil, err
		}
	}
	return shapes, nil
}

func (t *tower) Fingerprint() (string, error) {
	weightsHash, err := t.backbone.vision.Encoder.Fingerprint()
	if g := t.limits.Grid; g.Len() > 0 {
		return fmt.Sprintf("tower%d-%s-%dx%d", towerVersion, weightsHash, g.Rows, g.Cols), err
	}
	return fmt.Sprintf("tower%d-%s-%d-%d", towerVersion, weightsHash, t.limits.MinTokens, t.limits.MaxTokens), err
}

// ConvertFeatures converts the result of a tower in package models to that of an [ImageEncoder].
func ConvertFeatures(encoded []models.Features, err error) ([]plugins.Features, error) {
	features := make([]plugins.Features, len(encoded))
	for i, f := range encoded {
		features[i] = plugins.Features{Tokens: f.Tokens, Grid: plugins.Grid{Rows: f.Rows, Cols: f.Cols}}
	}
	return features, err
}

// ResizeImages resizes images as [ImageLimits.Grid] requires.
func ResizeImages(images []*picture.RGB, width, height int) []*picture.RGB {
	resized := make([]*picture.RGB, len(images))
	for i, image := range images {
		resized[i] = image.Resize(width, height, picture.Bicubic)
	}
	return resized
}

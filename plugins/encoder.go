package plugins

import (
	"sketchlab/engine"
	"sketchlab/engine/picture"
)

// An Encoder turns images into features. It is frozen and deterministic, and
// an image's features do not depend on its batch.
type Encoder interface {
	Encode(images []*picture.RGB) ([]Features, error)
}

// Features is an encoder's output for one image.
type Features struct {
	Tokens engine.Matrix // [Grid.Len(), feature size]
	Grid   Grid
	// Summary is one vector for the whole image, if the encoder has one.
	Summary []float32
}

package plugins

import (
	"sketchlab/engine"
	"sketchlab/engine/picture"
)

// A Learner is a decoder with trainable parts. They run in its process, but the host owns
// their weights: it optimizes, saves and restores them.
type Learner interface {
	// Parts builds the parts that the method names, in that order. It is called
	// once, before any Layout or Step.
	Parts(Setup) ([]Part, error)
}

// A Setup describes the model that a decoder's parts must fit.
type Setup struct {
	// Width is the language model's hidden size.
	Width int
	// FeatureWidth is the size of one vision tower token. The connector's norm splits a token
	// into one or more latents of size LatentWidth.
	FeatureWidth, LatentWidth int
	// Seed is for weight initialization.
	Seed uint64
	// Training names what the current stage trains. It is empty in decoding.
	Training []string
}

// A Part is a set of weights, and either a Head or a Task that trains them.
type Part struct {
	Name    string
	Weights Weights
	Head    Head
	Task    Task
	// NeedsLatents requests the latents of the task's examples.
	NeedsLatents bool
	// Divisible declares that the task honors [Examples.Share], so that each rank can train on
	// a shard of the batch. Otherwise one rank trains on all of it.
	Divisible bool
}

// Weights are a part's tensors, concatenated. nn.Arena implements it.
type Weights interface {
	Tensors() []engine.Named
	// Export copies the values into dst, and Import sets them from src.
	Export(dst []float32) error
	Import(src []float32) error
	// TakeGradients copies the gradients into dst, and clears them.
	TakeGradients(dst []float32) error
}

// A Head predicts a span's targets from the hidden states before its steps. It
// trains with the backbone, through the loss plugin.
type Head interface {
	// Forward returns a token's features for each row of the batch's Hidden.
	Forward(HeadBatch) (engine.Matrix, error)
	// Backward takes the gradient for the last Forward's result. It adds to the
	// gradients of the weights, and returns those for Hidden and Context.
	Backward(grad engine.Matrix) (hidden, context engine.Matrix, err error)
}

// A HeadBatch is a batch of concatenated spans.
type HeadBatch struct {
	Spans []HeadSpan
	// Hidden has a row for each step.
	Hidden engine.Matrix
	// Context holds the embeddings of images.
	Context engine.Matrix
	// Training is false in validation.
	Training bool
}

// A HeadSpan is one span of a [HeadBatch].
type HeadSpan struct {
	Steps int
	// Context is the row range of the images before the span, in order.
	Context engine.Range
	// Seed is the span's, for dropout.
	Seed uint64
}

// A Task trains a part on images alone, without the language model.
type Task interface {
	// Examples returns the images of one training step. offered is a batch of the training
	// data's sketches; the task returns them, or an equal number of its own images.
	Examples(seed uint64, offered []*picture.RGB) ([]*picture.RGB, error)
	// Learn adds the gradient of its loss to the part's, and returns the loss's
	// terms by name.
	Learn(Examples) (map[string]float64, error)
}

// Examples is the batch of one training step of a [Task].
type Examples struct {
	Pictures []*picture.RGB
	// Share, unless empty, is the shard of Pictures to train on. The loss terms and gradients
	// of a step's shards must sum to those of the whole batch.
	Share engine.Range
	// Latents, if the part needs them, holds a matrix for each image of the shard: the tower's
	// features after the connector's norm, one row per token.
	Latents []engine.Matrix
	Seed    uint64
}

// Own returns the index range of the images to train on.
func (e Examples) Own() engine.Range {
	if e.Share.Len() == 0 {
		return engine.Range{End: len(e.Pictures)}
	}
	return e.Share
}

// A Renderer is a decoder that can render its latents as images.
type Renderer interface {
	// Render returns an image for each matrix of latents, as in [Examples].
	Render(latents []engine.Matrix) ([]*picture.RGB, error)
}

package plugins

import "sketchlab/engine"

// A Decoder defines a latent reasoning method: the layout of a response in training, and the
// steps of a latent span in decoding.
//
// Its results must depend only on its options and arguments, so that the host can restart it.
// Those of a [Learner] may also depend on its parts' weights and on the earlier steps of open
// spans, which the host then replays.
type Decoder interface {
	// Method returns the decoder's requirements on the host.
	Method() Method
	// Layout returns each sample's response, without the end-of-turn token. specialIDs holds
	// the token IDs of [Method.Markers].
	Layout(specialIDs []int32, samples []Sample) ([]Sequence, error)
	// Step chooses the next input of every sequence that is inside a span. A span that is
	// missing from a call has ended.
	Step(specialIDs []int32, states []State) ([]Action, error)
}

// A Method is a configured decoder's requirements on the host.
type Method struct {
	// Markers are special tokens, added in order to a vocabulary that lacks them.
	// [PictureStart], [PictureToken] and [PictureEnd] stand for the backbone's own.
	Markers []string
	// Triggers are the tokens that open a span when the model generates one. Decoding does not
	// call the decoder outside spans.
	Triggers []string
	// Cues are strings after which the host inserts the first trigger.
	Cues []string
	// Targets specifies how targets are computed from sketches. It is zero if spans have none.
	Targets Targets
	// Parts names the trainable parts of a [Learner].
	Parts []string
	// Tasks names the Parts that have a [Task]. Each is trained in a separate stage.
	Tasks []string
	// Loss names the loss plugin, and LossWeight is its weight, for an experiment
	// that sets neither. If they are zero, the host's defaults apply.
	Loss       string
	LossWeight float64
}

// Placeholders in [Method.Markers] for the special tokens around and inside a backbone's
// images.
const (
	PictureStart = "<picture start>"
	PictureToken = "<picture token>"
	PictureEnd   = "<picture end>"
)

// Origin is the source of a span's targets, which determines their embedding space.
type Origin int

// The origins of targets.
const (
	// FromEncoder pools the encoder plugin's features, which a linear projector maps to the
	// language model's embedding space.
	FromEncoder Origin = iota
	// FromTower pools a sketch's embeddings from the backbone's vision tower and connector.
	FromTower
	// InConnector uses the tower's tokens between the connector's norm and its projection. A
	// [Head] predicts them, and a span is a generated image.
	InConnector
)

// Targets specifies how a span's targets are computed from a sketch.
type Targets struct {
	Origin Origin
	// Tokens is the number of targets for a sketch.
	Tokens int
	// Grid, for InConnector, has Tokens tokens. Every image is resized to it, and spans use
	// its positions.
	Grid Grid
	// Projected, for InConnector, applies the loss after the projection as well.
	Projected bool
	// Standardize, for FromEncoder, subtracts each slot's mean and divides by one global
	// standard deviation.
	Standardize bool
	// FrozenProjector excludes the projector from training.
	FrozenProjector bool
}

// A Sample is the reasoning and the answer of one training example.
type Sample struct {
	Steps  []Step
	Answer string
	// Seed is for any random choice in the layout. It differs each time the sample is drawn.
	Seed uint64
}

// A Step is a thought or a sketch. A sample's sketches are numbered from 0.
type Step struct {
	Thought string
	Sketch  bool
}

// A State is one sequence inside a span.
type State struct {
	// Stream identifies the sequence among those being decoded.
	Stream int
	// Latents counts the steps that the span has taken.
	Latents int
	// Context, for InConnector and when Latents is 0, holds the embeddings of the
	// sequence's earlier images, including generated ones.
	Context engine.Matrix
	// Hidden is the last layer's hidden state at the last position, after the final norm.
	Hidden []float32
	// Token is the token chosen from Hidden's logits. It is NoToken unless
	// Latents is 0 or the previous action had MayEnd set.
	Token int32
	// Close asks the decoder to end the span now.
	Close bool
}

// NoToken indicates that no token was chosen.
const NoToken int32 = -1

// An Action is a latent step, or the end of a span.
type Action struct {
	// Token ends the span if End is set, and is the step's placeholder if not.
	Token int32
	End   bool
	// Forced marks an end that the model did not choose.
	Forced bool
	// Input is the model's input at a latent step: an embedding or, for InConnector, a token's
	// features. If it is nil, the input is the placeholder's embedding.
	Input []float32
	// MayEnd requests the next state's Token, at the cost of computing logits over the whole
	// vocabulary.
	MayEnd bool
	// Repeat is the number of following steps whose action equals this one, except that a
	// non-nil Input is replaced by each step's Hidden. The host may run them without a call.
	Repeat int
}

// Repeated returns the action that a.Repeat implies for the next state.
func (a Action) Repeated(next State) Action {
	a.Repeat--
	if a.Input != nil {
		a.Input = next.Hidden
	}
	return a
}

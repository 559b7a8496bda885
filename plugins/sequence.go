package plugins

import "sketchlab/engine"

// A Sequence is the language model's input, in training and in decoding.
type Sequence []Segment

// A Segment is a [*Text], a [*Picture] or a [*Span].
type Segment interface {
	// Len returns the number of tokens in the segment.
	Len() int
	// grid returns the segment's layout, or the zero Grid if it has none.
	grid() Grid
}

// Text is a run of tokens.
type Text struct {
	// Plain is text that the host tokenizes. Special tokens in it are tokenized as ordinary
	// text, so a decoder specifies them in IDs.
	Plain string
	IDs   []int32
	// Supervised tokens count in the next-token loss.
	Supervised bool
}

// A Picture is an input image, as features of the frozen vision tower.
type Picture struct {
	// Features has one row for each token, ready for the connector.
	Features    engine.Matrix
	Grid        Grid
	Placeholder int32 // the token ID of each token
	// In a response, Sketch is the index of the sample's sketch that the image shows, and the
	// host fills Features and Grid. It first reconstructs the sketch Redraws times through the
	// connector and the decoder's [Renderer].
	Sketch, Redraws int
}

// A Span is a run of latent steps. The hidden state before each step predicts
// that step's target.
type Span struct {
	Steps int
	Feed  Feed
	// Sketch is the index of the sample's sketch that gives the targets, or
	// NoSketch.
	Sketch int
	// Targets holds the sketch's frozen features, and the host fills it: a row for
	// each step from an encoder, and a row for each token from the tower.
	Targets engine.Matrix
	// Grid, if set, gives the steps an image's positions.
	Grid        Grid
	Placeholder int32 // the token ID of each step
	// Seed is passed on to a [Head].
	Seed uint64
}

// NoSketch marks a span that has no targets.
const NoSketch = -1

// Feed selects the model's input at a latent step in training.
type Feed int

// The inputs of a latent step.
const (
	FeedSelf        Feed = iota // the previous hidden state, as a constant
	FeedTarget                  // the step's projected target
	FeedPlaceholder             // the placeholder token's embedding
	FeedThrough                 // the previous hidden state, with gradients flowing back through it
)

// A Grid is the layout of an image's tokens, in row-major order.
type Grid struct{ Rows, Cols int }

// Len returns the number of tokens in the grid.
func (g Grid) Len() int { return g.Rows * g.Cols }

// Position returns the M-RoPE position of token i, in a grid that starts at p:
// (p, p+y, p+x). The token after the grid is at p + max(Rows, Cols).
func (g Grid) Position(p int32, i int) engine.Position {
	if i == g.Len() {
		return Grid{1, 1}.Position(p+int32(max(g.Rows, g.Cols)), 0)
	}
	return engine.Position{p, p + int32(i/g.Cols), p + int32(i%g.Cols)}
}

// Len implements [Segment].
func (t *Text) Len() int { return len(t.IDs) }

// Len implements [Segment].
func (p *Picture) Len() int { return p.Features.Rows }

// Len implements [Segment].
func (s *Span) Len() int { return s.Steps }

func (*Text) grid() Grid      { return Grid{} }
func (p *Picture) grid() Grid { return p.Grid }
func (s *Span) grid() Grid    { return s.Grid }

// Len returns the number of tokens in s.
func (s Sequence) Len() int {
	n := 0
	for _, segment := range s {
		n += segment.Len()
	}
	return n
}

// IDs returns one ID for each token, with placeholders for images and spans.
func (s Sequence) IDs() []int32 {
	ids := make([]int32, 0, s.Len())
	for _, segment := range s {
		var placeholder int32
		switch segment := segment.(type) {
		case *Text:
			ids = append(ids, segment.IDs...)
			continue
		case *Picture:
			placeholder = segment.Placeholder
		case *Span:
			placeholder = segment.Placeholder
		}
		for range segment.Len() {
			ids = append(ids, placeholder)
		}
	}
	return ids
}

// Positions returns the rotary position of each token, and of the next token. If grids is set,
// a segment with a grid uses M-RoPE positions.
func (s Sequence) Positions(grids bool) (positions []engine.Position, next int32) {
	positions = make([]engine.Position, 0, s.Len())
	for _, segment := range s {
		grid := segment.grid()
		if !grids || grid == (Grid{}) {
			for range segment.Len() {
				positions = append(positions, engine.Position{next, next, next})
				next++
			}
			continue
		}
		for i := range segment.Len() {
			positions = append(positions, grid.Position(next, i))
		}
		next = grid.Position(next, grid.Len())[0]
	}
	return positions, next
}

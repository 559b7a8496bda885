package core

import (
	"time"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// A Request asks for one response.
type Request struct {
	// If Prompt ends in a trigger, the response starts inside a span. It must not
	// change while the generator runs.
	Prompt plugins.Sequence
	// MaxTokens bounds the response, latent steps included.
	MaxTokens int
	// Seed seeds sampled decoding.
	Seed uint64
	// ReplaceLatent, if set, returns the input that replaces a latent.
	ReplaceLatent func(span, step int, latent []float32) []float32
	// SkipSpans ends each span before its first step.
	SkipSpans bool
	// OnToken, if set, receives each response token as it is selected.
	OnToken func(id int32)
}

// A Response is the model's output.
type Response struct {
	// Index is the request's index.
	Index int
	// Tokens ends with the stop token unless the response was truncated. A latent
	// step appears as its placeholder.
	Tokens                  []int32
	Spans                   []Span
	Truncated               bool
	PrefillTime, DecodeTime time.Duration
}

// A Span is consecutive latent steps in a response.
type Span struct {
	Start, Steps int // in the response's tokens
	// Latents holds the inputs that the decoder chose, before any replacement.
	Latents engine.Matrix
	// Forced says that the model did not choose to end the span.
	Forced bool
}

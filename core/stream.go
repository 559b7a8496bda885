package core

import (
	"slices"
	"time"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A stream is a response in progress. It is generating text, or it is inside its last span.
type stream struct {
	generator     *Generator
	request       Request
	response      Response
	cache         *nn.KVCache
	decodeStart   time.Time
	imageFeatures engine.Matrix // of its images so far, if the model generates images

	hidden []float32 // of the last input
	token  int32     // selected from hidden, if needsToken

	// The next input is latent or, if that is nil, the response's last token.
	latent       []float32
	position     engine.Position
	nextPosition int32 // of the text or the grid that follows

	action             plugins.Action // the last of its span
	inSpan, cued, done bool
}

// newStream also returns the positions of the prompt.
func newStream(g *Generator, request Request, index int) (s *stream, positions []engine.Position) {
	s = &stream{generator: g, request: request, response: Response{Index: index}, imageFeatures: engine.Matrix{Cols: g.Model.Connector.InputSize()}}
	positions, s.nextPosition = request.Prompt.Positions(g.Model.MRoPE)
	for _, segment := range request.Prompt {
		if image, ok := segment.(*plugins.Picture); ok && g.Model.GeneratesImages() {
			s.imageFeatures.Append(image.Features.Data)
		}
	}
	s.openSpanIfTrigger(request.Prompt.IDs()[len(positions)-1])
	s.request.Prompt = nil // its features are large, and the KV cache replaces them
	return s, positions
}

func (s *stream) needsToken() bool { return !s.cued && (!s.inSpan || s.action.MayEnd) }

func (s *stream) lastSpan() *Span { return &s.response.Spans[len(s.response.Spans)-1] }

func (s *stream) buildState() (state plugins.State, err error) {
	state = plugins.State{Stream: s.response.Index, Latents: s.lastSpan().Steps, Hidden: s.hidden, Token: s.token, Close: s.request.SkipSpans}
	if m := s.generator.Model; m.GeneratesImages() && state.Latents == 0 {
		state.Context, err = m.evaluate(s.imageFeatures, m.embedFeatures)
	}
	return state, err
}

func (s *stream) takeTextStep(token int32) {
	g := s.generator
	if s.cued {
		token = g.Triggers[0]
	}
	s.latent = nil
	s.done = slices.Contains(g.StopTokens, token)
	s.advancePosition()
	s.emitToken(token)
	s.openSpanIfTrigger(token)
	s.cued = !s.inSpan && g.Cue != nil && g.Cue(s.response.Tokens)
}

func (s *stream) openSpanIfTrigger(token int32) {
	s.inSpan = !s.done && slices.Contains(s.generator.Triggers, token)
	if s.inSpan {
		s.response.Spans = append(s.response.Spans, Span{Start: len(s.response.Tokens)})
		s.action = plugins.Action{MayEnd: true}
	}
}

func (s *stream) applyAction(a plugins.Action) {
	m := s.generator.Model
	span := s.lastSpan()
	grid := m.Targets.Grid
	onGrid := m.MRoPE && grid.Len() > 0
	if a.End {
		span.Forced = a.Forced
		if onGrid && span.Steps > 0 {
			s.nextPosition = grid.Position(s.nextPosition, grid.Len())[0]
		}
		s.takeTextStep(a.Token)
		return
	}

	s.action, s.latent = a, a.Input
	if a.Input != nil {
		span.Latents.Cols = len(a.Input)
		span.Latents.Append(a.Input)
		if s.request.ReplaceLatent != nil {
			s.latent = s.request.ReplaceLatent(len(s.response.Spans)-1, span.Steps, a.Input)
		}
	}
	if m.GeneratesImages() {
		s.imageFeatures.Append(s.latent)
	}
	if onGrid {
		s.position = grid.Position(s.nextPosition, span.Steps)
	} else {
		s.advancePosition()
	}
	span.Steps++
	s.emitToken(a.Token)
}

func (s *stream) advancePosition() {
	s.position = engine.Position{s.nextPosition, s.nextPosition, s.nextPosition}
	s.nextPosition++
}

func (s *stream) emitToken(token int32) {
	s.response.Tokens = append(s.response.Tokens, token)
	if s.request.OnToken != nil {
		s.request.OnToken(token)
	}
	if !s.done && len(s.response.Tokens) >= s.request.MaxTokens {
		s.done, s.response.Truncated = true, true
	}
}

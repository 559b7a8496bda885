package core

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"sketchlab/engine"
	"sketchlab/engine/sampling"
	"sketchlab/plugins"
)

// PrefillTokens is the token count at which a prefill pass takes no more prompts.
const PrefillTokens = 2048

// A Generator decodes a continuous batch: each sequence generates text or latents
// independently, and a new one starts as soon as another ends. A prompt reuses the KV
// cache for the prefix that it has in common with the previous prompt.
type Generator struct {
	Model *Model
	// Decoder runs the spans. It may be nil if there are no Triggers.
	Decoder plugins.Decoder
	// Markers and Triggers are the IDs of the decoder's tokens. Any of StopTokens ends a response.
	Markers, Triggers, StopTokens []int32
	// Cue, if set, reports whether a response's last token has completed one of the
	// decoder's cues, so that the first trigger follows.
	Cue func(response []int32) bool
	// BatchSize is the maximum number of active sequences.
	BatchSize int
	Sampling  sampling.Config
}

// A session is the state of one Run.
type session struct {
	generator    *Generator
	runner       *cachedRunner
	sampler      *sampler
	nextRequest  func() (Request, error, bool)
	requestCount int
	streams      []*stream
	// The last stream's prompt and cache outlive it, as the prefix cache of the next.
	lastStream *stream
	lastPrompt plugins.Sequence
}

// Run decodes every request, and passes each response to onDone as it ends.
func (g *Generator) Run(ctx context.Context, requests iter.Seq2[Request, error], onDone func(Response) error) (err error) {
	next, stop := iter.Pull2(requests)
	defer stop()
	s := &session{generator: g, nextRequest: next}
	if s.runner, err = newCachedRunner(g.Model); err != nil {
		return err
	}
	if s.sampler, err = newSampler(g.Model); err != nil {
		return err
	}
	s.lastStream = &stream{cache: s.runner.acquireCache(), done: true}
	defer s.close()

	for ctx.Err() == nil {
		if err := s.admitRequests(ctx); err != nil || len(s.streams) == 0 {
			return err
		}
		if err := s.sampler.selectTokens(s.streams, g.Sampling); err != nil {
			return err
		}
		if err := s.advanceStreams(); err != nil {
			return err
		}
		if err := s.removeFinished(onDone); err != nil {
			return err
		}
		if err := s.runDecodeStep(); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// admitRequests fills the batch's free slots and prefills the new prompts.
func (s *session) admitRequests(ctx context.Context) error {
	for ctx.Err() == nil {
		first := len(s.streams)
		for len(s.streams) < max(s.generator.BatchSize, 1) && s.runner.batch.rowCount() < PrefillTokens {
			request, err, ok := s.nextRequest()
			if !ok {
				break
			}
			if err == nil {
				err = s.startStream(request)
			}
			if err != nil {
				return err
			}
		}
		admitted := s.streams[first:]
		start := time.Now()
		if err := s.updateHidden(admitted, s.runner.prefill); err != nil || len(admitted) == 0 {
			return err
		}
		for _, st := range admitted {
			st.response.PrefillTime = time.Since(start)
			st.decodeStart = time.Now()
		}
	}
	return context.Cause(ctx)
}

func (s *session) startStream(request Request) error {
	if request.Prompt.Len() == 0 {
		return errors.New("a prompt is empty")
	}
	st, positions := newStream(s.generator, request, s.requestCount)
	suffix := trimCommonPrefix(request.Prompt, s.lastPrompt)
	prefixLength := len(positions) - suffix.Len()
	st.cache = s.lastStream.cache
	if !s.lastStream.done {
		st.cache = s.runner.acquireCache()
	}
	st.cache.CopyPrefix(s.lastStream.cache, prefixLength)
	for _, segment := range suffix {
		s.runner.batch.addSegment(segment, engine.Matrix{})
	}
	s.runner.endSequence(st.cache, positions[prefixLength:]...)
	s.lastStream, s.lastPrompt = st, request.Prompt
	s.streams = append(s.streams, st)
	s.requestCount++
	return nil
}

// advanceStreams takes every stream's step. All those inside a span use one call to the
// decoder, or none if all their actions repeat; text steps need none.
func (s *session) advanceStreams() error {
	var inSpan []*stream
	var states []plugins.State
	for _, st := range s.streams {
		if !st.inSpan {
			st.takeTextStep(st.token)
			continue
		}
		state, err := st.buildState()
		if err != nil {
			return err
		}
		inSpan, states = append(inSpan, st), append(states, state)
	}
	if !slices.ContainsFunc(inSpan, func(st *stream) bool { return st.action.Repeat == 0 }) {
		for i, st := range inSpan {
			st.applyAction(st.action.Repeated(states[i]))
		}
		return nil
	}
	actions, err := s.generator.Decoder.Step(s.generator.Markers, states)
	if err != nil {
		return err
	}
	for i, st := range inSpan {
		st.applyAction(actions[i])
	}
	return nil
}

func (s *session) removeFinished(onDone func(Response) error) (err error) {
	s.streams = slices.DeleteFunc(s.streams, func(st *stream) bool {
		if st.done && st != s.lastStream {
			s.runner.releaseCache(st.cache)
		}
		if st.done && err == nil {
			st.response.DecodeTime = time.Since(st.decodeStart)
			err = onDone(st.response)
		}
		return st.done
	})
	return err
}

// runDecodeStep runs the model on each stream's last output: a token or a latent.
func (s *session) runDecodeStep() error {
	for _, st := range s.streams {
		switch {
		case st.latent == nil:
			s.runner.batch.addTokens(st.response.Tokens[len(st.response.Tokens)-1])
		case s.generator.Model.GeneratesImages():
			s.runner.batch.addFeatures(asRow(st.latent))
		default:
			s.runner.batch.addLatents(asRow(st.latent))
		}
		s.runner.endSequence(st.cache, st.position)
	}
	return s.updateHidden(s.streams, s.runner.decode)
}

// updateHidden runs the batch, which holds the given streams, and stores their hidden states.
func (s *session) updateHidden(streams []*stream, p forwardPlan) error {
	if len(streams) == 0 {
		return nil
	}
	hidden, err := s.runner.runBatch(p)
	if err != nil {
		return err
	}
	for i, st := range streams {
		st.hidden = append(st.hidden[:0], hidden.Row(i)...)
	}
	return nil
}

func (s *session) close() {
	for _, st := range append(s.streams, s.lastStream) {
		s.runner.releaseCache(st.cache) // freeing one twice is harmless
	}
	s.runner.free()
	s.sampler.plan.Free()
}

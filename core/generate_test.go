package core

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/engine/optim"
	"sketchlab/engine/sampling"
	"sketchlab/plugins"
)

// feedbackDecoder feeds hidden states back for two to four steps.
type feedbackDecoder struct{ plugins.Decoder }

func (feedbackDecoder) Step(_ []int32, states []plugins.State) (actions []plugins.Action, err error) {
	for _, s := range states {
		if needed := s.Latents != 1; needed != (s.Token != plugins.NoToken) {
			return nil, errors.New("a token was chosen needlessly, or not when stepwise for")
		}
		a := plugins.Action{Token: placeholder, Input: s.Hidden, MayEnd: s.Latents >= 1}
		if chosen := s.Close || s.Latents >= 2 && s.Token%3 == 0; chosen || s.Latents == 4 {
			a = plugins.Action{Token: closeToken, End: true, Forced: !chosen}
		}
		actions = append(actions, a)
	}
	return actions, nil
}

func newGenerator(t *testing.T) *Generator {
	m, _ := newModel(t)
	return &Generator{Model: m, Decoder: feedbackDecoder{}, Triggers: []int32{openToken, 7, 9}, StopTokens: []int32{stopToken}, BatchSize: 5}
}

func newRequests(n int) (all []Request) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range n {
		all = append(all, Request{Prompt: newRandomPrompt(r), MaxTokens: 5 + r.IntN(60), Seed: uint64(i)})
	}
	return all
}

func iterateRequests(all []Request) func(func(Request, error) bool) {
	return func(yield func(Request, error) bool) {
		for _, r := range all {
			if !yield(r, nil) {
				return
			}
		}
	}
}

func generateResponses(t *testing.T, g *Generator, all []Request) []Response {
	t.Helper()
	responses := make([]Response, len(all))
	requireNoError(t, g.Run(t.Context(), iterateRequests(all), func(r Response) error {
		r.PrefillTime, r.DecodeTime = 0, 0
		responses[r.Index] = r
		return nil
	}))
	return responses
}

func TestBatchedDecodingEqualsSingle(t *testing.T) {
	for _, config := range []sampling.Config{{}, {Temperature: 1.5, TopK: 9, TopP: 0.95}} {
		g, all := newGenerator(t), newRequests(24)
		g.Sampling = config
		batched := generateResponses(t, g, all)
		g.BatchSize = 1
		if diff := cmp.Diff(generateResponses(t, g, all), batched); diff != "" {
			t.Errorf("%+v: %s", config, diff)
		}
		var spans, truncatedCount int
		for i, r := range batched {
			spans += len(r.Spans)
			if r.Truncated {
				truncatedCount++
			}
			if stopped := r.Tokens[len(r.Tokens)-1] == stopToken; stopped == r.Truncated || r.Truncated && len(r.Tokens) != all[i].MaxTokens {
				t.Errorf("response %v has Truncated = %v", r.Tokens, r.Truncated)
			}
		}
		if spans == 0 || truncatedCount == 0 || truncatedCount == len(all) {
			t.Errorf("%+v: %d spans and %d truncated do not exercise the loop", config, spans, truncatedCount)
		}
	}
}

// countingDecoder feeds hidden states back for six steps, and counts its calls.
type countingDecoder struct {
	plugins.Decoder
	repeats bool
	calls   int
}

func (d *countingDecoder) Step(_ []int32, states []plugins.State) (actions []plugins.Action, err error) {
	d.calls++
	for _, s := range states {
		a := plugins.Action{Token: placeholder, Input: s.Hidden}
		if s.Latents == 6 {
			a = plugins.Action{Token: closeToken, End: true}
		} else if d.repeats {
			a.Repeat = 5 - s.Latents
		}
		actions = append(actions, a)
	}
	return actions, nil
}

func TestRepeatedActionsSaveCallsAndChangeNoResponse(t *testing.T) {
	for _, batch := range []int{1, 5} {
		g, stepwise, repeating := newGenerator(t), &countingDecoder{}, &countingDecoder{repeats: true}
		g.BatchSize, g.Decoder = batch, stepwise
		expected := generateResponses(t, g, newRequests(24))
		g.Decoder = repeating
		if diff := cmp.Diff(expected, generateResponses(t, g, newRequests(24))); diff != "" {
			t.Errorf("batch %d: %s", batch, diff)
		}
		if repeating.calls >= stepwise.calls {
			t.Errorf("batch %d: %d calls with repeats, and %d without", batch, repeating.calls, stepwise.calls)
		}
	}
}

// Training on a response uses the latents that decoding produced.
func TestDecodingAgreesWithTraining(t *testing.T) {
	g, all := newGenerator(t), newRequests(12)
	var samples []plugins.Sequence
	var decoded, predicted []float32
	for i, response := range generateResponses(t, g, all) {
		sample, offset := all[i].Prompt, 0
		for _, s := range response.Spans {
			sample = append(sample, &plugins.Text{IDs: response.Tokens[offset:s.Start]}, &plugins.Span{Steps: s.Steps, Targets: engine.NewMatrix(s.Steps, targetSize)})
			decoded = append(decoded, s.Latents.Data...)
			offset = s.Start + s.Steps
		}
		samples = append(samples, slices.DeleteFunc(sample, func(s plugins.Segment) bool { return s.Len() == 0 }))
	}
	m, params := newModel(t)
	trainSteps(t, newTestTrainer(t, m, func(p, _ engine.Matrix) { predicted = slices.Clone(p.Data) }, optim.ParamGroup{Params: params}), 1, samples)
	if len(decoded) != len(predicted) || !(computeRelativeError(decoded, predicted) < 1e-4) {
		t.Errorf("%d decoded values differ from the %d that training predicts", len(decoded), len(predicted))
	}
}

func TestReplaceLatentAndSkipSpans(t *testing.T) {
	g, all := newGenerator(t), newRequests(12)
	plain := generateResponses(t, g, all)
	with := func(change func(*Request)) []Response {
		changed := slices.Clone(all)
		for i := range changed {
			change(&changed[i])
		}
		return generateResponses(t, g, changed)
	}
	if !cmp.Equal(plain, with(func(r *Request) { r.ReplaceLatent = func(_, _ int, v []float32) []float32 { return v } })) {
		t.Error("replacing latents by themselves changed the responses")
	}
	if cmp.Equal(plain, with(func(r *Request) {
		r.ReplaceLatent = func(int, int, []float32) []float32 { return make([]float32, hiddenSize) }
	})) {
		t.Error("zeroing latents changed nothing")
	}
	for _, response := range with(func(r *Request) { r.SkipSpans = true }) {
		if slices.ContainsFunc(response.Spans, func(s Span) bool { return s.Steps > 0 }) {
			t.Errorf("response %v has a latent step", response.Tokens)
		}
	}
}

func TestRunStopsWhenCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := newGenerator(t).Run(ctx, iterateRequests(newRequests(20)), func(Response) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected it canceled", err)
	}
}

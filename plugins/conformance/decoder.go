package conformance

import (
	"encoding/json/v2"
	"fmt"
	"slices"

	"sketchlab/engine"
	"sketchlab/plugins"
	"sketchlab/registry"
)

type decoderTester struct{ client *registry.Decoder }

// The sizes of the simulated model. As in Qwen, an image token is 4 latents.
const hiddenSize, featureSize, latentSize = 64, 128, 32

// sampledToken is the token that the simulated model always chooses. Special token IDs follow
// it.
const sampledToken = 5

// streams are the sequences that are decoded.
var streams = []int{0, 1, 2}

var samples = []plugins.Sample{
	{Steps: []plugins.Step{{Thought: "Look first."}, {Sketch: true}, {Thought: "Now it is clear."}}, Answer: "B", Seed: 1},
	{Steps: []plugins.Step{{Sketch: true}, {Thought: "Déjà vu.\nOnce more."}, {Sketch: true}}, Answer: "42", Seed: 2},
	{Steps: []plugins.Step{{Thought: "No sketch is needed."}}, Answer: "yes", Seed: 3},
	{Answer: "no", Seed: 4},
}

func (d decoderTester) listSpecialIDs() (ids []int32) {
	for i := range d.client.Method().Markers {
		ids = append(ids, sampledToken+1+int32(i))
	}
	return ids
}

// setUpParts builds the decoder's parts, if it has any, for a stage that trains the named ones.
func (d decoderTester) setUpParts(training ...string) ([]plugins.Part, error) {
	return d.client.Parts(plugins.Setup{Width: hiddenSize, FeatureWidth: featureSize, LatentWidth: latentSize, Seed: 1, Training: training})
}

// countImageTokens returns the number of tokens in an image.
func (d decoderTester) countImageTokens() int { return max(d.client.Method().Targets.Tokens, 1) }

func (d decoderTester) collectOutputs(batched bool) (results []output, err error) {
	for i := range d.client.Method().Parts {
		outputs, err := d.collectPartOutputs(i, batched)
		if err != nil {
			return nil, err
		}
		results = append(results, outputs...)
	}
	if _, err := d.setUpParts(); err != nil {
		return nil, err
	}
	for _, collect := range []func(bool) ([]output, error){d.collectLayouts, d.collectActions, d.collectRenderings} {
		outputs, err := collect(batched)
		if err != nil {
			return nil, err
		}
		results = append(results, outputs...)
	}
	return results, nil
}

func (d decoderTester) collectLayouts(batched bool) (outputs []output, err error) {
	sequences, err := mapInputs(batched, samples, func(samples []plugins.Sample) ([]plugins.Sequence, error) {
		return d.client.Layout(d.listSpecialIDs(), samples)
	})
	for i, sequence := range sequences {
		text, _ := json.Marshal(sequence) // a layout has no floats or invalid UTF-8, so this cannot fail
		outputs = append(outputs, output{description: fmt.Sprintf("the layout of sample %d", i), exactFields: string(text)})
	}
	return outputs, err
}

func (d decoderTester) collectRenderings(batched bool) (outputs []output, err error) {
	if !d.client.CanRender() {
		return nil, nil
	}
	images, err := mapInputs(batched, []engine.Matrix{newRandomMatrix(1, d.countImageTokens(), featureSize), newRandomMatrix(2, d.countImageTokens(), featureSize)}, d.client.Render)
	for i, p := range images {
		// Rounding may change a pixel value by 1, but barely affects the mean.
		sum := 0
		for _, value := range p.Pix {
			sum += int(value)
		}
		size := fmt.Sprintf("%d×%d", p.Width, p.Height)
		mean := float32(sum) / float32(len(p.Pix))
		outputs = append(outputs, output{fmt.Sprintf("the mean pixel value of rendering %d", i), size, []float32{mean}})
	}
	return outputs, err
}

// A decodeStep is one state and the decoder's action.
type decodeStep struct {
	state  plugins.State
	action plugins.Action
}

func (s decodeStep) toOutput() output {
	a := s.action
	exactFields := fmt.Sprintf("{token %d, end %t, forced %t, may end %t}", a.Token, a.End, a.Forced, a.MayEnd)
	return output{fmt.Sprintf("the action of stream %d after %d latents", s.state.Stream, s.state.Latents), exactFields, a.Input}
}

// newState returns a stream's state in a model that never samples a span's end token.
func (d decoderTester) newState(stream, latents int, mayEnd bool) plugins.State {
	s := plugins.State{Stream: stream, Latents: latents, Hidden: newRandomMatrix(uint64(stream<<32+latents), 1, hiddenSize).Data, Token: plugins.NoToken}
	if mayEnd {
		s.Token = sampledToken
	}
	if latents == 0 && d.client.Method().Targets.Origin == plugins.InConnector {
		s.Context = newRandomMatrix(uint64(stream), stream*d.countImageTokens(), hiddenSize) // stream 0 has no earlier image
	}
	return s
}

// decodeSpans opens a span in each stream, and returns their steps, stream by stream.
// A span that has taken limit latents is asked to close.
func (d decoderTester) decodeSpans(streams []int, limit int) (steps []decodeStep, err error) {
	var states []plugins.State
	for _, stream := range streams {
		states = append(states, d.newState(stream, 0, true))
	}
	for len(states) > 0 && len(d.client.Method().Triggers) > 0 {
		for i := range states {
			states[i].Close = states[i].Latents == limit
		}
		actions, err := d.client.Step(d.listSpecialIDs(), states)
		if err != nil {
			return nil, err
		}
		var next []plugins.State
		for i, s := range states {
			steps = append(steps, decodeStep{s, actions[i]})
			if !actions[i].End {
				next = append(next, d.newState(s.Stream, s.Latents+1, actions[i].MayEnd))
			}
		}
		states = next
	}
	slices.SortStableFunc(steps, func(a, b decodeStep) int { return a.state.Stream - b.state.Stream })
	return steps, nil
}

// shortSpanLength is the number of latents that most checks decode.
const shortSpanLength = 6

func (d decoderTester) collectActions(batched bool) (outputs []output, err error) {
	steps, err := mapInputs(batched, streams, func(streams []int) ([]decodeStep, error) { return d.decodeSpans(streams, shortSpanLength) })
	for _, s := range steps {
		outputs = append(outputs, s.toOutput())
	}
	return outputs, err
}

func (d decoderTester) listChecks() (listChecks []check) {
	m := d.client.Method()
	if len(m.Parts) > len(m.Tasks) {
		listChecks = append(listChecks, check{"gradients", d.checkGradients})
	}
	if len(m.Triggers) == 0 {
		return append(listChecks, newThroughputCheck("samples laid out", func() (int, error) {
			_, err := d.client.Layout(d.listSpecialIDs(), samples)
			return len(samples), err
		}))
	}
	if len(m.Parts) == 0 {
		listChecks = append(listChecks, check{"no memory", d.checkStatelessness})
	}
	return append(listChecks, check{"repeats", d.checkRepeats}, check{"stops", d.checkTermination}, newThroughputCheck("latent steps", func() (int, error) {
		steps, err := d.decodeSpans(streams, shortSpanLength)
		return len(steps), err
	}))
}

// checkStatelessness repeats the steps in reverse order. A decoder without parts must be
// stateless, because its open spans are not replayed after a restart.
func (d decoderTester) checkStatelessness() (string, error) {
	steps, err := d.decodeSpans(streams[:1], shortSpanLength)
	if err != nil {
		return "", err
	}
	for _, s := range slices.Backward(steps) {
		actions, err := d.client.Step(d.listSpecialIDs(), []plugins.State{s.state})
		if err == nil {
			err = compareOutputs([]output{s.toOutput()}, []output{decodeStep{s.state, actions[0]}.toOutput()}, 0)
		}
		if err != nil {
			return "", addHint(err, "the steps were requested in reverse order; compute each action from its state alone")
		}
	}
	return "", nil
}

// checkRepeats requests the steps that Action.Repeat lets the host skip, and compares them
// with the repeated action.
func (d decoderTester) checkRepeats() (string, error) {
	steps, err := d.decodeSpans(streams[:1], d.maxSpanLength())
	repeatedCount := 0
	for i := 1; i < len(steps) && err == nil; i++ {
		if s, before := steps[i], steps[i-1].action; before.Repeat > 0 && !s.state.Close {
			expected := decodeStep{s.state, before.Repeated(s.state)}
			if err := compareOutputs([]output{expected.toOutput()}, []output{s.toOutput()}, 0); err != nil {
				return "", addHint(err, "the previous action set repeat; count only the steps whose action equals it")
			}
			steps[i].action.Repeat = max(s.action.Repeat, expected.action.Repeat)
			repeatedCount++
		}
	}
	return fmt.Sprintf("%d of %d steps need no call", repeatedCount, len(steps)), err
}

// maxSpanLength is the number of latents after which a span counts as non-terminating.
func (d decoderTester) maxSpanLength() int { return max(4096, 4*d.countImageTokens()) }

func (d decoderTester) checkTermination() (string, error) {
	if _, err := d.decodeSpans(streams, 0); err != nil {
		return "", addHint(err, "end a span whenever its state has close set")
	}
	steps, err := d.decodeSpans(streams[1:2], d.maxSpanLength())
	if err != nil {
		return "", err
	}
	last := steps[len(steps)-1].state
	if last.Close {
		return "", fmt.Errorf("a span was still open after %d latents; force its end after a fixed count, since a model may never sample the end token", d.maxSpanLength())
	}
	return fmt.Sprintf("after at most %d latents", last.Latents), nil
}

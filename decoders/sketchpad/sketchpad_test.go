package sketchpad

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sketchlab/decoders/sketchpad/perceiver"
	"sketchlab/engine"
	"sketchlab/plugins"
)

const hiddenSize, featureSize, tokens = 12, 32, 4

var (
	specialTokenIDs = []int32{start: 100, placeholder: 101, end: 102}
	smallOptions    = plugins.Options{"grid": 2, "sketch_preset": "small", "head_self_layers": 1, "head_positions": 200}
)

func completeOptions(overrides ...plugins.Options) plugins.Options {
	o := plugins.Options{}
	for _, option := range Plugin.Options {
		o[option.Name] = option.Default
	}
	for _, more := range overrides {
		maps.Copy(o, more)
	}
	return o
}

func buildDecoder(overrides plugins.Options, training ...string) (*decoder, []plugins.Part, error) {
	d, err := Plugin.New(completeOptions(smallOptions, overrides))
	if err != nil {
		return nil, nil, err
	}
	parts, err := d.(*decoder).Parts(plugins.Setup{Width: hiddenSize, FeatureWidth: featureSize, LatentWidth: 16, Seed: 1, Training: training})
	return d.(*decoder), parts, err
}

func mustBuildDecoder(t *testing.T, overrides plugins.Options, training ...string) (*decoder, plugins.Part) {
	t.Helper()
	d, parts, err := buildDecoder(overrides, training...)
	if err != nil {
		t.Fatal(err)
	}
	return d, parts[0]
}

// formatResponse puts supervised text in brackets, and one prime for each redraw of an image.
func formatResponse(response plugins.Sequence) string {
	var b strings.Builder
	for _, segment := range response {
		switch s := segment.(type) {
		case *plugins.Text:
			text := s.Plain + map[string]string{"[100]": "<", "[102]": ">"}[fmt.Sprint(s.IDs)]
			if s.Supervised {
				text = "[" + text + "]"
			}
			b.WriteString(text)
		case *plugins.Picture:
			fmt.Fprintf(&b, "image %d%s", s.Sketch, strings.Repeat("'", s.Redraws))
		case *plugins.Span:
			fmt.Fprintf(&b, "target %d", s.Sketch)
		}
	}
	return b.String()
}

func TestLayoutFollowsTheStage(t *testing.T) {
	const sampleCount = 3000
	for _, c := range []struct {
		training []string
		options  plugins.Options
		expected map[string]float64 // each response's probability
	}{
		{[]string{"llm", "connector"}, plugins.Options{"redraws": 0}, map[string]float64{
			"[a][\nb][<answer>c</answer>]":                   0.5,
			"[a]<image 0>[\nb]<image 1>[<answer>c</answer>]": 0.5,
		}},
		{[]string{"llm"}, plugins.Options{"redraws": 1, "text_only": 0.0}, map[string]float64{
			"[a]<image 0>[\nb]<image 1>[<answer>c</answer>]":   0.25,
			"[a]<image 0'>[\nb]<image 1>[<answer>c</answer>]":  0.25,
			"[a]<image 0>[\nb]<image 1'>[<answer>c</answer>]":  0.25,
			"[a]<image 0'>[\nb]<image 1'>[<answer>c</answer>]": 0.25,
		}},
		{[]string{"head"}, nil, map[string]float64{
			"a<target 0>":               0.5,
			"a<image 0>\nb<target 1>":   1.0 / 6,
			"a<image 0'>\nb<target 1>":  1.0 / 6,
			"a<image 0''>\nb<target 1>": 1.0 / 6,
		}},
		{[]string{"head", "llm"}, plugins.Options{"redraws": 0}, map[string]float64{
			"[a][\nb][<answer>c</answer>]":                    0.5,
			"[a]<target 0>[\nb]<image 1>[<answer>c</answer>]": 0.25,
			"[a]<image 0>[\nb]<target 1>[<answer>c</answer>]": 0.25,
		}},
	} {
		d, _ := mustBuildDecoder(t, c.options, c.training...)
		samples := make([]plugins.Sample, sampleCount)
		for i := range samples {
			steps := []plugins.Step{{Thought: "a\n"}, {Sketch: true}, {Thought: " b"}, {Sketch: true}, {Thought: "\n"}}
			samples[i] = plugins.Sample{Steps: steps, Answer: "c", Seed: uint64(i)}
		}
		responses, _ := d.Layout(specialTokenIDs, samples)
		got := map[string]float64{}
		for _, response := range responses {
			got[formatResponse(response)] += 1.0 / sampleCount
		}
		if diff := cmp.Diff(c.expected, got, cmpopts.EquateApprox(0, 0.03)); diff != "" {
			t.Errorf("training %v with %v:\n%s", c.training, c.options, diff)
		}
		if again, _ := d.Layout(specialTokenIDs, samples[7:8]); !cmp.Equal(again[0], responses[7]) {
			t.Errorf("training %v: a response depends on more than its sample", c.training)
		}
	}
}

func TestTextOnlyModeHasNoCue(t *testing.T) {
	drawing, _ := mustBuildDecoder(t, nil)
	textOnly, _ := mustBuildDecoder(t, plugins.Options{"draw": false})
	expected := drawing.Method()
	if !slices.Equal(expected.Cues, []string{"</actions>"}) || !slices.Equal(expected.Triggers, []string{plugins.PictureStart}) {
		t.Errorf("the cues are %q and the triggers %q", expected.Cues, expected.Triggers)
	}
	expected.Cues, expected.Triggers = nil, nil
	if diff := cmp.Diff(expected, textOnly.Method()); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsGiveThePapersHeads(t *testing.T) {
	for _, expected := range []perceiver.Config{
		{Input: 3840, Output: 1152, Rows: 1, HiddenSize: 1152, Prefix: 8192},
		{Input: 3584, Output: 5120, Rows: 4, HiddenSize: 1280, Prefix: 16384},
	} {
		expected.Heads, expected.CrossLayers, expected.SelfLayers, expected.Positions, expected.Dropout = 16, 2, 8, 32768, 0.1
		setup := plugins.Setup{Width: expected.Input, FeatureWidth: expected.Output, LatentWidth: expected.HiddenSize}
		if got, err := buildHeadConfig(completeOptions(), setup, plugins.Grid{Rows: 16, Cols: 16}); got != expected || err != nil {
			t.Errorf("got %+v and %v, expected %+v", got, err, expected)
		}
	}
}

func TestInvalidOptionErrorsNameTheOption(t *testing.T) {
	for name, value := range (plugins.Options{
		"grid": 0, "redraws": -1, "cue": "", "text_only": 1.5, "head_dropout": math.NaN(),
		"head_heads": 3, "head_positions": 135, "head_cross_layers": 0, "sketch_side": -8,
	}) {
		_, _, err := buildDecoder(plugins.Options{name: value})
		if optionErr, ok := errors.AsType[*plugins.OptionError](err); !ok || optionErr.Option != name {
			t.Errorf("%s = %v gave %v", name, value, err)
		}
	}
}

func newRandomMatrix(seed uint64, rows, cols int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	r := rand.New(rand.NewPCG(seed, 0))
	for i := range m.Data {
		m.Data[i] = float32(r.NormFloat64())
	}
	return m
}

// newTwoSpanBatch returns a sequence's second and third image.
func newTwoSpanBatch() plugins.HeadBatch {
	return plugins.HeadBatch{
		Hidden: newRandomMatrix(1, 2*tokens, hiddenSize), Context: newRandomMatrix(2, 2*tokens, hiddenSize),
		Spans: []plugins.HeadSpan{
			{Steps: tokens, Context: engine.Range{End: tokens}, Seed: 1},
			{Steps: tokens, Context: engine.Range{End: 2 * tokens}, Seed: 2},
		},
	}
}

func TestDecodingMatchesTrainingForward(t *testing.T) {
	for _, headHiddenSize := range []int{0, 20} {
		d, part := mustBuildDecoder(t, plugins.Options{"head_width": headHiddenSize})
		batch := newTwoSpanBatch()
		expected, err := part.Head.Forward(batch)
		if err != nil {
			t.Fatal(err)
		}
		// Stream 1 starts late, and stream 0 starts again after two steps.
		got := engine.NewMatrix(2*tokens, featureSize)
		for _, steps := range [][]int{{0}, {1, 0}, {0, 1}, {1, 2}, {2, 3}, {3, 4}, {4}} {
			states := make([]plugins.State, len(steps))
			for i, step := range steps {
				states[i] = plugins.State{Stream: i, Latents: step, Hidden: batch.Hidden.Row(i*tokens + step%tokens)}
				if step == 0 {
					states[i].Context = batch.Context.Slice(0, batch.Spans[i].Context.End)
				}
			}
			actions, err := d.Step(specialTokenIDs, states)
			if err != nil {
				t.Fatal(err)
			}
			for i, a := range actions {
				if finished := steps[i] == tokens; a.End != finished || a.Token != map[bool]int32{false: specialTokenIDs[placeholder], true: specialTokenIDs[end]}[finished] {
					t.Fatalf("step %d is %+v", steps[i], a)
				}
				copy(got.Row(i*tokens+steps[i]%tokens), a.Input)
			}
		}
		if diff := cmp.Diff(expected, got, cmpopts.EquateApprox(0, 1e-6)); diff != "" || len(d.generator.caches) > 0 {
			t.Errorf("head_width %d leaves %d caches:\n%s", headHiddenSize, len(d.generator.caches), diff)
		}
	}
}

func TestBackwardUsesLastForward(t *testing.T) {
	type result struct {
		Features, Hidden, Context engine.Matrix
		Weights                   []float32
	}
	_, part := mustBuildDecoder(t, nil, headPart)
	run := func(batch plugins.HeadBatch) (r result) {
		for _, tensor := range part.Weights.Tensors() {
			r.Weights = append(r.Weights, make([]float32, tensor.Len())...)
		}
		var forward, backward error
		r.Features, forward = part.Head.Forward(batch)
		r.Hidden, r.Context, backward = part.Head.Backward(newRandomMatrix(3, 2*tokens, featureSize))
		if err := errors.Join(forward, backward, part.Weights.TakeGradients(r.Weights)); err != nil {
			t.Fatal(err)
		}
		return r
	}
	batch := newTwoSpanBatch()
	validation := run(batch)
	batch.Training = true
	first := run(batch)
	if _, err := part.Head.Forward(plugins.HeadBatch{Hidden: newRandomMatrix(4, 1, hiddenSize), Spans: []plugins.HeadSpan{{Steps: 1}}}); err != nil {
		t.Fatal(err)
	}
	if !cmp.Equal(first, run(batch)) {
		t.Error("a Forward without a Backward changes the next step")
	}
	batch.Spans[1].Seed++
	if reseeded := run(batch); cmp.Equal(first.Features, validation.Features) || cmp.Equal(first.Features, reseeded.Features) {
		t.Error("dropout does not follow the span's seed")
	}
	if _, _, err := part.Head.Backward(first.Features); err == nil {
		t.Error("a second Backward was accepted")
	}
}

package decoders

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/decoders/skila"
	"sketchlab/decoders/text"
	"sketchlab/plugins"
)

const placeholder, start, end = 100, 101, 102

var specialTokenIDs = []int32{placeholder, start, end}

type options = plugins.Options

func instantiatePlugin(p plugins.Plugin, overrides options) (any, error) {
	o := options{}
	for _, option := range p.Options {
		o[option.Name] = option.Default
	}
	maps.Copy(o, overrides)
	return p.New(o)
}

func newDecoder(t *testing.T, p plugins.Plugin, overrides options) plugins.Decoder {
	t.Helper()
	d, err := instantiatePlugin(p, overrides)
	if err != nil {
		t.Fatal(err)
	}
	return d.(plugins.Decoder)
}

// formatResponse formats a response with | between its segments.
func formatResponse(t *testing.T, response plugins.Sequence) string {
	var parts []string
	for _, segment := range response {
		switch s := segment.(type) {
		case *plugins.Text:
			if !s.Supervised {
				t.Errorf("%+v is not supervised", s)
			}
			if s.IDs != nil {
				parts = append(parts, fmt.Sprint(s.IDs))
			} else {
				parts = append(parts, s.Plain)
			}
		case *plugins.Span:
			parts = append(parts, fmt.Sprintf("%d×%d %s %d", s.Steps, s.Placeholder, []string{"self", "target", "constant"}[s.Feed], s.Sketch))
		}
	}
	return strings.Join(parts, "|")
}

func TestLayoutOrdersThoughtsAndSpans(t *testing.T) {
	sketch := plugins.Step{Sketch: true}
	samples := []plugins.Sample{
		{Steps: []plugins.Step{{Thought: "a\nb\n\nc\r\nd"}, sketch, sketch, {Thought: "<|skila|>"}}, Answer: "x\ny"},
		{Answer: "z"},
	}
	const first, second, answer = "<think>a b c d</think>", "<think><|skila|></think>", "<answer>x\ny</answer>"
	for _, test := range []struct {
		plugin   plugins.Plugin
		options  options
		expected string
	}{
		{skila.Plugin, nil, first + "\n|[101]|27×100 self 0|[102]|\n\n|[101]|27×100 self 1|[102]|\n" + second + answer},
		{skila.Visual, options{"tokens": 4, "feed": "target"}, "[101]|4×100 target 0|[102]|\n|[101]|4×100 target 1|[102]|\n" + answer},
		{skila.Pause, nil, first + "\n|[101]|27×100 constant -1|[102]|\n\n|[101]|27×100 constant -1|[102]|\n" + second + answer},
		{skila.Pause, options{"tokens": 2, "thoughts": false}, "[101]|2×100 constant -1|[102]|\n|[101]|2×100 constant -1|[102]|\n" + answer},
		{text.Plugin, nil, first + second + answer},
		{text.Plugin, options{"thoughts": false}, answer},
	} {
		responses, err := newDecoder(t, test.plugin, test.options).Layout(specialTokenIDs, samples)
		if err != nil {
			t.Fatal(err)
		}
		got, expected := []string{formatResponse(t, responses[0]), formatResponse(t, responses[1])}, []string{test.expected, "<answer>z</answer>"}
		if !slices.Equal(got, expected) {
			t.Errorf("%s %v:\n     got %q\nexpected %q", test.plugin.Name, test.options, got, expected)
		}
	}
}

func TestMethodDeclaresTokensAndTargets(t *testing.T) {
	names, triggers := []string{"<|skila|>", "<|sketch_start|>", "<|sketch_end|>"}, []string{"<|sketch_start|>"}
	for _, test := range []struct {
		plugin   plugins.Plugin
		options  options
		expected plugins.Method
	}{
		{skila.Plugin, nil, plugins.Method{Markers: names, Triggers: triggers, Targets: plugins.Targets{Tokens: 27}}},
		{skila.Visual, options{"tokens": 16, "standardize": true, "projector": "frozen"},
			plugins.Method{Markers: names, Triggers: triggers, Targets: plugins.Targets{Tokens: 16, Standardize: true, FrozenProjector: true}}},
		{skila.Pause, nil, plugins.Method{Markers: names, Triggers: triggers}},
		{text.Plugin, nil, plugins.Method{}},
	} {
		if diff := cmp.Diff(test.expected, newDecoder(t, test.plugin, test.options).Method()); diff != "" {
			t.Errorf("%s (-expected +got):\n%s", test.plugin.Name, diff)
		}
	}
}

// traceDecoding simulates a host whose model predicts the end token from step endAt on, and
// which closes the span at step closeAt. The trace has h for a latent step whose input is the
// hidden state and p for the placeholder, then ? if the step requests the next token, and
// then its repeat count.
func traceDecoding(t *testing.T, d plugins.Decoder, endAt, closeAt int) string {
	var trace string
	for n, tokenRequested := 0, true; ; n++ {
		state := plugins.State{Latents: n, Hidden: []float32{float32(n)}, Token: plugins.NoToken, Close: n == closeAt}
		if tokenRequested {
			state.Token = 7
			if n >= endAt {
				state.Token = end
			}
		}
		actions, err := d.Step(specialTokenIDs, []plugins.State{state})
		if err != nil {
			t.Fatal(err)
		}
		switch a := actions[0]; {
		case a.End && a.Token == end && a.Forced:
			return trace + "forced"
		case a.End && a.Token == end:
			return trace + "end"
		case !a.End && a.Token == placeholder && a.Input == nil:
			trace += "p"
		case !a.End && a.Token == placeholder && slices.Equal(a.Input, state.Hidden):
			trace += "h"
		default:
			t.Fatalf("step %d: %+v", n, a)
		}
		tokenRequested = actions[0].MayEnd
		if tokenRequested {
			trace += "?"
		}
		if repeat := actions[0].Repeat; repeat != 0 {
			trace += strconv.Itoa(repeat)
		}
		trace += " "
	}
}

func TestStepRespectsSpanLimits(t *testing.T) {
	const never = 99
	for _, test := range []struct {
		plugin         plugins.Plugin
		options        options
		endAt, closeAt int
		expected       string
	}{
		{skila.Plugin, options{"tokens": 3}, 0, never, "h1 h h? end"},
		{skila.Plugin, options{"tokens": 2}, 3, never, "h h? h? end"},
		{skila.Plugin, options{"tokens": 2}, 4, never, "h h? h? h? end"},
		{skila.Plugin, options{"tokens": 2}, never, never, "h h? h? h? forced"},
		{skila.Visual, options{"min_tokens": 0}, 0, never, "end"},
		{skila.Visual, options{"min_tokens": 1}, 0, never, "h? end"},
		{skila.Visual, options{"max_tokens": 2}, never, never, "h h? forced"},
		{skila.Plugin, nil, never, 0, "end"},
		{skila.Plugin, options{"tokens": 1}, never, 2, "h? h? end"},
		{skila.Pause, options{"tokens": 3}, 0, never, "p2 p1 p end"},
		{skila.Pause, options{"tokens": 3}, never, never, "p2 p1 p end"},
		{skila.Pause, nil, never, 1, "p26 end"},
	} {
		if got := traceDecoding(t, newDecoder(t, test.plugin, test.options), test.endAt, test.closeAt); got != test.expected {
			t.Errorf("%s %v, endAt=%d, closeAt=%d: got %q, expected %q", test.plugin.Name, test.options, test.endAt, test.closeAt, got, test.expected)
		}
	}
}

func TestNewRejectsInvalidOptions(t *testing.T) {
	for _, test := range []struct {
		plugin   plugins.Plugin
		options  options
		expected string
	}{
		{skila.Plugin, options{"tokens": 0}, "tokens must be from 1 to 65536, not 0"},
		{skila.Pause, options{"tokens": 1 << 40}, "tokens must be from 1 to 65536, not 1099511627776"},
		{skila.Visual, options{"max_tokens": 0}, "max_tokens must be from 1 to 65536, not 0"},
		{skila.Plugin, options{"min_tokens": -2}, "min_tokens must be from 0 to max_tokens (54), not -2"},
		{skila.Plugin, options{"min_tokens": 5, "max_tokens": 4}, "min_tokens must be from 0 to max_tokens (4), not 5"},
	} {
		if _, err := instantiatePlugin(test.plugin, test.options); err == nil || err.Error() != test.expected {
			t.Errorf("%s %v: got %v, expected %q", test.plugin.Name, test.options, err, test.expected)
		}
	}
}

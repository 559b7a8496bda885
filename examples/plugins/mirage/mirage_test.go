package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/plugins"
	"sketchlab/plugins/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m, plugin) }

func TestConformance(t *testing.T) {
	for _, latents := range []string{"grounded", "relaxed"} {
		t.Run(latents, func(t *testing.T) { conformance.Test(t, map[string]any{"latents": latents}) })
	}
}

func TestStages(t *testing.T) {
	specialIDs := []int32{pad: 10, start: 11, end: 12}
	sample := plugins.Sample{Steps: []plugins.Step{{Thought: "look"}, {Sketch: true}}, Answer: "up"}
	for _, test := range []struct {
		grounded bool
		targets  plugins.Targets
		span     plugins.Span
	}{
		{true, plugins.Targets{Origin: plugins.FromTower, Tokens: 4}, plugins.Span{Steps: 4, Feed: plugins.FeedTarget, Sketch: 0, Placeholder: 10}},
		{false, plugins.Targets{}, plugins.Span{Steps: 4, Feed: plugins.FeedThrough, Sketch: plugins.NoSketch, Placeholder: 10}},
	} {
		m := mirage{tokens: 4, grounded: test.grounded, thoughts: true}
		if got := m.Method().Targets; got != test.targets {
			t.Errorf("%+v: got targets %+v, expected %+v", m, got, test.targets)
		}
		expected := plugins.Sequence{
			&plugins.Text{Plain: "<think>look</think>", Supervised: true},
			&plugins.Text{IDs: []int32{11}, Supervised: true},
			&test.span,
			&plugins.Text{IDs: []int32{12}, Supervised: true},
			&plugins.Text{Plain: "<answer>up</answer>", Supervised: true},
		}
		if diff := cmp.Diff(expected, m.response(specialIDs, sample)); diff != "" {
			t.Errorf("%+v: %s", m, diff)
		}
	}
}

package core

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/plugins"
)

func newText(ids ...int32) *plugins.Text { return &plugins.Text{IDs: ids} }

func TestTrimCommonPrefix(t *testing.T) {
	image := func(rows int, last float32) *plugins.Picture {
		return &plugins.Picture{Features: engine.Matrix{Rows: 2, Cols: 1, Data: []float32{1, last}}, Grid: plugins.Grid{Rows: rows, Cols: 2 / rows}}
	}
	other := plugins.Sequence{newText(4, 5), image(1, 0), newText(6, 7)}
	for name, c := range map[string]struct {
		prompt       plugins.Sequence
		suffixLength int
	}{
		"nothing":            {plugins.Sequence{newText(5, 5), image(1, 0), newText(6)}, 5},
		"the same":           {other, 1},
		"another question":   {plugins.Sequence{newText(4, 5), image(1, 0), newText(6, 8, 7)}, 2},
		"another image":      {plugins.Sequence{newText(4, 5), image(1, 1), newText(6, 7)}, 4},
		"another grid":       {plugins.Sequence{newText(4, 5), image(2, 0), newText(6, 7)}, 4},
		"a shorter prefix":   {plugins.Sequence{newText(4), image(1, 0), newText(6, 7)}, 4},
		"ending in an image": {other[:2], 2},
		"a continuation":     {append(other[:3:3], newText(8, 9)), 2},
	} {
		rest, all := trimCommonPrefix(c.prompt, other), c.prompt.IDs()
		if !slices.Equal(rest.IDs(), all[len(all)-c.suffixLength:]) {
			t.Errorf("%s: %v is suffixLength of %v, expected its last %d", name, rest.IDs(), all, c.suffixLength)
		}
	}
}

func TestPrefixCacheChangesNoResponse(t *testing.T) {
	g := newGenerator(t)
	g.Model.BidirectionalImageAttention = true
	checkPrefixCache(t, g)
	addLayerInputs(g.Model)
	checkPrefixCache(t, g)
}

func checkPrefixCache(t *testing.T, g *Generator) {
	r := rand.New(rand.NewPCG(5, 6))
	var all []Request
	for range 6 {
		start := append(plugins.Sequence{newText(4, 5, 6)}, newRandomPrompt(r)...)
		for range 4 {
			question := newRandomText(r, false)
			question.IDs = append(slices.Repeat([]int32{8}, 40*r.IntN(3)), question.IDs...)
			all = append(all, Request{Prompt: append(slices.Clip(start), question), MaxTokens: 1 + r.IntN(30)})
		}
		all = append(all, all[len(all)-1])
	}
	var expected []Response
	for i := range all {
		expected = append(expected, generateResponses(t, g, all[i:i+1])...)
		expected[i].Index = i
	}
	for _, g.BatchSize = range []int{1, 3, len(all)} {
		if diff := cmp.Diff(expected, generateResponses(t, g, all)); diff != "" {
			t.Fatalf("batch %d: %s", g.BatchSize, diff)
		}
	}
}

package sketchpad

import (
	"math/rand/v2"
	"strings"

	"sketchlab/plugins"
)

// A layout builds the training responses of one stage:
//
//	THOUGHT SKETCH \nTHOUGHT SKETCH <answer>…</answer>
//
// A sketch's special tokens are never supervised, so the model is trained on the same
// text with or without sketches, and only the cue starts a sketch.
type layout struct {
	grid                       plugins.Grid
	trainsBackbone, trainsHead bool
	textOnlyProbability        float64 // that the backbone is trained on a sample without its sketches
	maxRedraws                 int     // passes of an input sketch through the sketch decoder
}

func (l layout) buildResponse(specialTokenIDs []int32, sample plugins.Sample) (response plugins.Sequence) {
	random := rand.New(rand.NewPCG(sample.Seed, 0))
	withSketches := !l.trainsBackbone || random.Float64() >= l.textOnlyProbability
	// The authors make a record of each segment. Here the sample's seed selects one.
	target := plugins.NoSketch
	if n := countSketches(sample); l.trainsHead && n > 0 {
		target = random.IntN(n)
	}

	// Each segment is tokenized separately, so no token extends past a cue.
	appendText := func(text string) {
		response = append(response, &plugins.Text{Plain: text, Supervised: l.trainsBackbone})
	}
	appendSketch := func(sketch plugins.Segment) {
		response = append(response, &plugins.Text{IDs: []int32{specialTokenIDs[start]}}, sketch, &plugins.Text{IDs: []int32{specialTokenIDs[end]}})
	}
	sketch := 0
	separator := ""
	for _, step := range sample.Steps {
		switch thought := strings.TrimSpace(step.Thought); {
		case !step.Sketch && thought != "":
			appendText(separator + thought)
			separator = "\n"
		case !step.Sketch || !withSketches:
		case sketch == target:
			appendSketch(&plugins.Span{
				Steps: l.grid.Len(), Feed: plugins.FeedTarget, Sketch: sketch,
				Grid: l.grid, Placeholder: specialTokenIDs[placeholder], Seed: random.Uint64(),
			})
			sketch++
			if !l.trainsBackbone {
				return response
			}
		default:
			appendSketch(&plugins.Picture{Sketch: sketch, Redraws: random.IntN(l.maxRedraws + 1), Placeholder: specialTokenIDs[placeholder]})
			sketch++
		}
	}
	if sample.Answer != "" {
		appendText("<answer>" + sample.Answer + "</answer>")
	}
	return response
}

func countSketches(sample plugins.Sample) (n int) {
	for _, step := range sample.Steps {
		if step.Sketch {
			n++
		}
	}
	return n
}

package synthetic

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sketchlab/engine/picture"
	"sketchlab/internal/hosted"
)

// A Dialogue is the multi-turn protocol by which a hosted model answers one item.
// The hosted model writes a segment per turn, and may be shown a sketch after each.
type Dialogue interface {
	// Version changes whenever the same settings could give other responses.
	Version() string
	// Converse returns the concatenated turns of the hosted model. It is safe for
	// concurrent use.
	Converse(ctx context.Context, client *hosted.Client, request DialogueRequest) (hosted.Completion, error)
}

// A DialogueRequest is one item. It does not include the reference answer.
type DialogueRequest struct {
	Prompt      string
	Image       *picture.RGB
	MaxSegments int      // 0 selects the dialogue's default
	Draw        DrawFunc // nil for the baseline: the same dialogue without sketches
}

// A DrawFunc is called once for each new segment, and returns the sketch of all
// segments so far.
type DrawFunc func(ctx context.Context, segment Segment) (*picture.RGB, error)

// A Segment is one turn of the hosted model.
type Segment struct {
	Text string
	// TinyText is the input of builtin:tiny, which is not trained on natural language.
	TinyText string
}

// FindDialogue returns the dialogue for the items that a rule scores.
func FindDialogue(rule string) (Dialogue, error) {
	var supported []string
	for _, info := range ListTasks() {
		if dialogue, ok := info.Dialogues[rule]; ok {
			return dialogue, nil
		}
		supported = append(supported, slices.Sorted(maps.Keys(info.Dialogues))...)
	}
	return nil, fmt.Errorf("a hosted model cannot answer items of the rule %q; the supported rules are %q", rule, supported)
}

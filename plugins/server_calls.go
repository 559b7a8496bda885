package plugins

import (
	"fmt"
	"math"

	"sketchlab/plugins/wire"
)

// These handlers only convert messages. The host validates responses, so that the checks apply
// to every SDK.

func (s *server) handleEncode(call *wire.Encode, send sendFunc) error {
	encoded, err := s.encoder.Encode(wire.ToEngineImages(call.Pictures))
	if err != nil {
		return err
	}
	features := make([]*wire.Features, len(encoded))
	for i, f := range encoded {
		features[i] = &wire.Features{Tokens: wire.NewMatrix(f.Tokens), Grid: f.Grid.toWire(), Summary: wire.AsBytes(f.Summary)}
	}
	last := &wire.Encoded{}
	for start, end := range wire.SplitBatch(len(features), func(i int) int { return len(features[i].Tokens.Data) }) {
		if end == len(features) {
			last.Features = features[start:]
			break
		}
		if err := send(&wire.Reply{Result: &wire.Reply_Encoded{Encoded: &wire.Encoded{Features: features[start:end], More: true}}}); err != nil {
			return err
		}
	}
	return send(&wire.Reply{Result: &wire.Reply_Encoded{Encoded: last}})
}

func (s *server) handleCompare(call *wire.Compare, send sendFunc) error {
	c, err := s.loss.Compare(call.Predictions.ToEngine(), call.Targets.ToEngine())
	if err != nil {
		return err
	}
	response := &wire.Comparison{Sum: c.Sum, Predictions: wire.NewMatrix(c.Predictions), Targets: wire.NewMatrix(c.Targets)}
	return send(&wire.Reply{Result: &wire.Reply_Comparison{Comparison: response}})
}

func (s *server) handleLayout(call *wire.Layout, send sendFunc) error {
	samples := make([]Sample, len(call.Samples))
	for i, sample := range call.Samples {
		samples[i] = Sample{Answer: sample.Answer, Seed: sample.Seed}
		for _, step := range sample.Steps {
			samples[i].Steps = append(samples[i].Steps, Step{Thought: step.Thought, Sketch: step.Sketch})
		}
	}
	sequences, err := s.decoder.Layout(call.Markers, samples)
	if err != nil {
		return err
	}
	response := &wire.Sequences{Sequences: make([]*wire.Sequence, len(sequences))}
	for i, sequence := range sequences {
		if response.Sequences[i], err = sequence.toWire(); err != nil {
			return err
		}
	}
	return send(&wire.Reply{Result: &wire.Reply_Sequences{Sequences: response}})
}

func (s *server) handleStep(call *wire.Step, send sendFunc) error {
	states := make([]State, len(call.States))
	for i, state := range call.States {
		states[i] = State{
			Stream: int(state.Stream), Latents: int(state.Latents), Context: state.Context.ToEngine(),
			Hidden: wire.AsFloats(state.Hidden), Token: state.Token, Close: state.Close,
		}
	}
	actions, err := s.decoder.Step(call.Markers, states)
	if err != nil {
		return err
	}
	response := &wire.Actions{Actions: make([]*wire.Action, len(actions))}
	for i, a := range actions {
		response.Actions[i] = &wire.Action{Token: a.Token, End: a.End, Forced: a.Forced, Input: wire.AsBytes(a.Input), MayEnd: a.MayEnd, Repeat: int32(min(a.Repeat, math.MaxInt32))}
	}
	return send(&wire.Reply{Result: &wire.Reply_Actions{Actions: response}})
}

func (s Sequence) toWire() (*wire.Sequence, error) {
	segments := make([]*wire.Segment, len(s))
	for i, segment := range s {
		switch segment := segment.(type) {
		case *Text:
			text := &wire.Text{Plain: wire.ToValidUTF8(segment.Plain), Ids: segment.IDs, Supervised: segment.Supervised}
			segments[i] = &wire.Segment{Type: &wire.Segment_Text{Text: text}}
		case *Span:
			span := &wire.Span{
				Steps: int32(segment.Steps), Feed: wire.Feed(segment.Feed), Sketch: int32(segment.Sketch),
				Grid: segment.Grid.toWire(), Placeholder: segment.Placeholder, Seed: segment.Seed,
			}
			segments[i] = &wire.Segment{Type: &wire.Segment_Span{Span: span}}
		case *Picture:
			image := &wire.Shown{Sketch: int32(segment.Sketch), Redraws: int32(segment.Redraws), Placeholder: segment.Placeholder}
			segments[i] = &wire.Segment{Type: &wire.Segment_Picture{Picture: image}}
		default:
			return nil, fmt.Errorf("invalid segment type %T, expected *Text, *Picture or *Span", segment)
		}
	}
	return &wire.Sequence{Segments: segments}, nil
}

func (m Method) toWire() *wire.Method {
	t := m.Targets
	return &wire.Method{
		Markers: m.Markers, Triggers: m.Triggers, Cues: m.Cues, Parts: m.Parts, Tasks: m.Tasks, Loss: m.Loss, LossWeight: m.LossWeight,
		Origin: wire.Origin(t.Origin), TargetTokens: int32(t.Tokens), Grid: t.Grid.toWire(),
		Projected: t.Projected, Standardize: t.Standardize, FrozenProjector: t.FrozenProjector,
	}
}

func (g Grid) toWire() *wire.Grid { return &wire.Grid{Rows: int32(g.Rows), Cols: int32(g.Cols)} }

package registry

import (
	"errors"
	"fmt"
	"slices"

	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// Layout implements [plugins.Decoder].
func (d *Decoder) Layout(specialIDs []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	results := make([]plugins.Sequence, 0, len(samples))
	for start, end := range wire.SplitBatch(len(samples), func(i int) int { return countTextBytes(samples[i]) }) {
		call := &wire.Layout{Markers: specialIDs, Samples: make([]*wire.Sample, end-start)}
		for i, sample := range samples[start:end] {
			steps := make([]*wire.Sample_Step, len(sample.Steps))
			for j, step := range sample.Steps {
				steps[j] = &wire.Sample_Step{Thought: wire.ToValidUTF8(step.Thought), Sketch: step.Sketch}
			}
			call.Samples[i] = &wire.Sample{Steps: steps, Answer: wire.ToValidUTF8(sample.Answer), Seed: sample.Seed}
		}
		err := d.instance.call(&wire.Request{Call: &wire.Request_Layout{Layout: call}}, func(response *wire.Reply) error {
			sequences := response.GetSequences().GetSequences()
			if len(sequences) != end-start {
				return fmt.Errorf("returned layouts for %d samples, expected %d", len(sequences), end-start)
			}
			for i, w := range sequences {
				sequence, err := d.parseSequence(w, samples[start+i])
				if err != nil {
					return fmt.Errorf("layout of sample %d: %w", start+i, err)
				}
				results = append(results, sequence)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func countTextBytes(sample plugins.Sample) int {
	n := len(sample.Answer)
	for _, step := range sample.Steps {
		n += len(step.Thought)
	}
	return n
}

func (d *Decoder) parseSequence(w *wire.Sequence, sample plugins.Sample) (parseSequence plugins.Sequence, err error) {
	sketchCount := 0
	for _, step := range sample.Steps {
		if step.Sketch {
			sketchCount++
		}
	}
	parseSequence = make(plugins.Sequence, len(w.Segments))
	for i, segment := range w.Segments {
		switch segment := segment.Type.(type) {
		case *wire.Segment_Text:
			parseSequence[i], err = parseText(segment.Text)
		case *wire.Segment_Span:
			parseSequence[i], err = d.parseSpan(segment.Span, sketchCount)
		case *wire.Segment_Picture:
			parseSequence[i], err = d.parseImage(segment.Picture, sketchCount)
		default:
			err = errors.New("type must be text, image or span")
		}
		if err != nil {
			return nil, fmt.Errorf("segment %d: %w", i, err)
		}
	}
	return parseSequence, nil
}

func parseText(w *wire.Text) (*plugins.Text, error) {
	switch {
	case len(w.Ids) > 0 && w.Plain != "":
		return nil, errors.New("invalid text segment: set either plain or ids, not both")
	case len(w.Ids) > 0 && slices.Min(w.Ids) < 0:
		return nil, fmt.Errorf("invalid text segment: token ID=%d; must be >= 0", slices.Min(w.Ids))
	}
	return &plugins.Text{Plain: w.Plain, IDs: w.Ids, Supervised: w.Supervised}, nil
}

func (d *Decoder) parseImage(w *wire.Shown, sketchCount int) (*plugins.Picture, error) {
	p := &plugins.Picture{Sketch: int(w.Sketch), Redraws: int(w.Redraws), Placeholder: w.Placeholder}
	switch {
	case p.Placeholder < 0 || p.Redraws < 0:
		return nil, fmt.Errorf("invalid image segment: placeholder=%d, redraws=%d; both must be >= 0", p.Placeholder, p.Redraws)
	case p.Sketch < 0 || p.Sketch >= sketchCount:
		return nil, fmt.Errorf("invalid image segment: sketch=%d is out of range [0, %d)", p.Sketch, sketchCount)
	case p.Redraws > 0 && !d.canRender:
		return nil, fmt.Errorf("invalid image segment: redraws=%d, but the decoder cannot render", p.Redraws)
	}
	return p, nil
}

func (d *Decoder) parseSpan(w *wire.Span, sketchCount int) (*plugins.Span, error) {
	s := &plugins.Span{Steps: int(w.Steps), Feed: plugins.Feed(w.Feed), Sketch: int(w.Sketch), Grid: parseGrid(w.Grid), Placeholder: w.Placeholder, Seed: w.Seed}
	switch {
	case s.Steps < 1:
		return nil, fmt.Errorf("invalid span: steps=%d; must be >= 1", s.Steps)
	case s.Placeholder < 0:
		return nil, fmt.Errorf("invalid span: placeholder=%d; must be >= 0", s.Placeholder)
	case wire.Feed_name[int32(w.Feed)] == "":
		return nil, fmt.Errorf("invalid span: unknown feed %d", s.Feed)
	case s.Grid != plugins.Grid{} && (s.Grid.Rows < 1 || s.Grid.Len() != s.Steps):
		return nil, fmt.Errorf("invalid span: steps=%d does not match the %d×%d grid", s.Steps, s.Grid.Rows, s.Grid.Cols)
	case s.Sketch == plugins.NoSketch && s.Feed == plugins.FeedTarget:
		return nil, errors.New("invalid span: feed=target requires a sketch")
	case s.Sketch < plugins.NoSketch || s.Sketch >= sketchCount:
		return nil, fmt.Errorf("invalid span: sketch=%d is out of range [0, %d)", s.Sketch, sketchCount)
	case s.Sketch != plugins.NoSketch && s.Steps != d.method.Targets.Tokens:
		return nil, fmt.Errorf("invalid span: steps=%d, but the method's targets have %d tokens", s.Steps, d.method.Targets.Tokens)
	}
	return s, nil
}

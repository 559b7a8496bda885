// Package response lays out a training response as SkiLa does, so that the built-in
// decoders differ only in which parts they keep:
//
//	<think>…</think>\n SKETCH \n<think>…</think><answer>…</answer>
package response

import (
	"strings"

	"sketchlab/plugins"
)

// A Format selects the parts of a sample that a response includes.
type Format struct {
	Thoughts bool
	// Sketch returns the segments for a sample's i-th sketch. If it is nil,
	// sketches are omitted.
	Sketch func(i int) plugins.Sequence
}

// A paragraph break becomes one space, like a line break.
var newlineReplacer = strings.NewReplacer("\r\n\r\n", " ", "\n\n", " ", "\r\n", " ", "\n", " ")

// Layout returns each sample's response. All of its text is supervised.
func (f Format) Layout(samples []plugins.Sample) []plugins.Sequence {
	responses := make([]plugins.Sequence, len(samples))
	for i, sample := range samples {
		responses[i] = f.buildResponse(sample)
	}
	return responses
}

func (f Format) buildResponse(sample plugins.Sample) plugins.Sequence {
	var (
		sequence    plugins.Sequence
		text        strings.Builder // one segment, so that it is tokenized as a whole
		sketchCount int
	)
	flush := func() {
		if text.Len() > 0 {
			sequence = append(sequence, &plugins.Text{Plain: text.String(), Supervised: true})
			text.Reset()
		}
	}
	for _, step := range sample.Steps {
		switch {
		case step.Sketch && f.Sketch != nil:
			if f.Thoughts {
				text.WriteByte('\n')
			}
			flush()
			sequence = append(sequence, f.Sketch(sketchCount)...)
			text.WriteByte('\n')
			sketchCount++
		case f.Thoughts && step.Thought != "":
			text.WriteString("<think>" + newlineReplacer.Replace(step.Thought) + "</think>")
		}
	}
	text.WriteString("<answer>" + sample.Answer + "</answer>")
	flush()
	return sequence
}

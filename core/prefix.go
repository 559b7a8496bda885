package core

import (
	"slices"

	"sketchlab/plugins"
)

// trimCommonPrefix returns prompt without the prefix that it has in common with other,
// such as a system prompt or an image. An image is removed whole or not at all, and the
// last token always remains, to produce a hidden state.
func trimCommonPrefix(prompt, other plugins.Sequence) plugins.Sequence {
	maxLength := prompt.Len() - 1
	for i, segment := range prompt[:min(len(prompt), len(other))] {
		switch s := segment.(type) {
		case *plugins.Text:
			n := 0
			for o, ok := other[i].(*plugins.Text); ok && n < min(s.Len(), o.Len(), maxLength) && s.IDs[n] == o.IDs[n]; {
				n++
			}
			if n < s.Len() || n < other[i].Len() {
				return append(plugins.Sequence{&plugins.Text{IDs: s.IDs[n:]}}, prompt[i+1:]...)
			}
		case *plugins.Picture:
			o, ok := other[i].(*plugins.Picture)
			if !ok || s.Len() > maxLength || s.Grid != o.Grid || !slices.Equal(s.Features.Data, o.Features.Data) {
				return prompt[i:]
			}
		default:
			return prompt[i:]
		}
		maxLength -= segment.Len()
	}
	return prompt[min(len(prompt), len(other)):]
}

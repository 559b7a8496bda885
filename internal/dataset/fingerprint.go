package dataset

import (
	"fmt"
	"strconv"

	"sketchlab/internal/dataset/imagefile"
)

// encodeForFingerprint returns the bytes that a JSON sample adds to its set's fingerprint.
// Stored IDs depend on them. They equal the output of fmt's %q, %#v and %x, which is slower.
func encodeForFingerprint(sample Sample) []byte {
	line := appendQuoted(make([]byte, 0, 1024), sample.Question)
	line = append(line, " []plugins.Step"...)
	if sample.Steps == nil {
		line = append(line, "(nil) "...)
	} else {
		separator := "{"
		for _, step := range sample.Steps {
			line = append(line, separator...)
			line = appendQuoted(append(line, "plugins.Step{Thought:"...), step.Thought)
			line = strconv.AppendBool(append(line, ", Sketch:"...), step.Sketch)
			line = append(line, '}')
			separator = ", "
		}
		line = append(line, "} "...)
	}
	return fmt.Appendf(appendQuoted(line, sample.Answer), " %x %x\n", imagefile.ListKeys(sample.Images), imagefile.ListKeys(sample.Sketches))
}

// appendQuoted is strconv.AppendQuote, with a fast path for runs of ASCII that need no escape.
func appendQuoted(dst []byte, text string) []byte {
	isLiteral := func(b byte) bool { return ' ' <= b && b <= '~' && b != '"' && b != '\\' }
	var scratch [64]byte
	dst = append(dst, '"')
	for text != "" {
		start := 0
		for start < len(text) && isLiteral(text[start]) {
			start++
		}
		end := start
		for end < len(text) && !isLiteral(text[end]) {
			end++
		}
		quoted := strconv.AppendQuote(scratch[:0], text[start:end])
		dst = append(dst, text[:start]...)
		dst = append(dst, quoted[1:len(quoted)-1]...)
		text = text[end:]
	}
	return append(dst, '"')
}

package dataset

import (
	"fmt"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/plugins"
)

func TestFingerprintEncodingMatchesFmt(t *testing.T) {
	const escapedText = "a \"b\" \\ \n\x7f\xff é迷\u200b z"
	for _, s := range []Sample{
		{},
		{Question: escapedText, Answer: "\t", Steps: []plugins.Step{{Thought: escapedText}, {Sketch: true}}, Sketches: []picture.Source{picture.New(1, 1)}},
	} {
		expected := fmt.Sprintf("%q %#v %q %x %x\n", s.Question, s.Steps, s.Answer, imagefile.ListKeys(s.Images), imagefile.ListKeys(s.Sketches))
		if got := string(encodeForFingerprint(s)); got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

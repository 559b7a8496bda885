package tokenizer

import (
	"slices"
	"testing"
)

func TestSplitKeepsOrMergesMatches(t *testing.T) {
	for merged, expected := range map[bool][]string{false: {"a", " ", " ", "b"}, true: {"a ", " ", "b"}} {
		split, err := newRegexSplitter(" ", merged)
		if err != nil {
			t.Fatal(err)
		}
		if actual := split("a  b", true); !slices.Equal(actual, expected) {
			t.Errorf("merged %v: got %q, expected %q", merged, actual, expected)
		}
	}
}

package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/dlclark/regexp2/v2"
)

// gpt2Pattern is the expression built into ByteLevel.
const gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// A preTokenizer splits text into words, across which nothing merges. first is true
// if text starts the input.
type preTokenizer func(text string, first bool) []string

// newPreTokenizers also reports whether the words are then encoded at the byte level.
func newPreTokenizers(root *component) (all []preTokenizer, byteLevel bool, err error) {
	for _, c := range root.flattenSequence() {
		if byteLevel {
			return nil, false, newUnsupportedError("after ByteLevel, the pre-tokenizer", c.Type)
		}
		var expression string
		switch c.Type {
		case "Split":
			if c.Invert {
				return nil, false, newUnsupportedError("Split option", "invert")
			}
			if c.Behavior != "Isolated" && c.Behavior != mergedWithPrevious {
				return nil, false, newUnsupportedError("Split behavior", c.Behavior)
			}
			expression = cmp.Or(c.Pattern.Regex, regexp2.Escape(c.Pattern.String))
		case "ByteLevel":
			byteLevel = true
			if isEnabled(c.PrefixSpace) {
				all = append(all, func(text string, _ bool) []string { return []string{ensurePrefix(text, " ")} })
			}
			if isEnabled(c.UseRegex) {
				expression = gpt2Pattern
			}
		case "Digits":
			all = append(all, c.splitDigits)
		case "Metaspace":
			all = append(all, c.splitMetaspace)
		default:
			return nil, false, newUnsupportedError("pre-tokenizer", c.Type)
		}
		if expression != "" {
			split, err := newRegexSplitter(expression, c.Behavior == mergedWithPrevious)
			if err != nil {
				return nil, false, err
			}
			all = append(all, split)
		}
	}
	return all, byteLevel, nil
}

const mergedWithPrevious = "MergedWithPrevious"

// newRegexSplitter ends a word after each match and, unless merged, before it. The standard
// regexp package lacks the lookahead that these expressions use.
func newRegexSplitter(expression string, merged bool) (preTokenizer, error) {
	re, err := regexp2.Compile(expression, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("pre-tokenizer Split: %w", err)
	}
	return func(text string, _ bool) []string {
		matches, _ := re.FindAllStringIndex(text, -1) // fails only at a limit, and none is set
		words := make([]string, 0, len(matches))
		consumed := 0
		endWord := func(end int) {
			if end > consumed {
				words = append(words, text[consumed:end])
				consumed = end
			}
		}
		for _, m := range matches {
			if !merged {
				endWord(m[0])
			}
			endWord(m[1])
		}
		endWord(len(text))
		return words
	}, nil
}

func (c *component) splitDigits(text string, _ bool) []string {
	return splitBetween(text, func(a, b rune) bool {
		left, right := unicode.IsNumber(a), unicode.IsNumber(b)
		return left != right || left && c.Individual
	})
}

func (c *component) splitMetaspace(text string, first bool) []string {
	text = strings.ReplaceAll(text, " ", c.Replacement)
	if c.shouldPrepend(first) {
		text = ensurePrefix(text, c.Replacement)
	}
	return splitBetween(text, func(_, b rune) bool { return isEnabled(c.Split) && string(b) == c.Replacement })
}

// splitBetween splits text between adjacent characters for which isBoundary is true.
func splitBetween(text string, isBoundary func(a, b rune) bool) (words []string) {
	var consumed int
	var previous rune
	for i, r := range text {
		if i > 0 && isBoundary(previous, r) {
			words = append(words, text[consumed:i])
			consumed = i
		}
		previous = r
	}
	return append(words, text[consumed:])
}

func ensurePrefix(text, prefix string) string { return prefix + strings.TrimPrefix(text, prefix) }

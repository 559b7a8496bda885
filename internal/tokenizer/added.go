package tokenizer

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// An addedToken is matched as a unit, before the text is split into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"` // consumes the whitespace before it
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"` // is matched in normalized text
	Special    bool   `json:"special"`
}

// A span is a range of bytes in a text.
type span struct{ start, end int }

func (s span) overlaps(o span) bool { return s.start < o.end && o.start < s.end }

// A piece is an added token or, if token is nil, the text between two.
type piece struct {
	span  span
	token *addedToken
}

// A trie holds added tokens by their bytes.
type trie struct {
	edges    []byte
	children []*trie
	token    *addedToken
}

func (t *trie) isEmpty() bool { return len(t.edges) == 0 }

func (t *trie) insert(text string, token *addedToken) {
	for _, b := range []byte(text) {
		i := bytes.IndexByte(t.edges, b)
		if i < 0 {
			i = len(t.edges)
			t.edges = append(t.edges, b)
			t.children = append(t.children, &trie{})
		}
		t = t.children[i]
	}
	t.token = token
}

// findLongestMatch returns the longest token at text[start:], if any. A special token
// does not match if it overlaps a plain span.
func (t *trie) findLongestMatch(text string, start int, plain []span) (found piece) {
	for match := (span{start, start + 1}); match.end <= len(text); match.end++ {
		i := bytes.IndexByte(t.edges, text[match.end-1])
		if i < 0 {
			break
		}
		t = t.children[i]
		if t.token != nil && (!t.token.Special || !slices.ContainsFunc(plain, match.overlaps)) {
			found = piece{match, t.token}
		}
	}
	return found
}

// splitAtTokens splits text at the leftmost, longest tokens. No piece is empty.
func (t *trie) splitAtTokens(text string, plain []span) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		consumed := 0
		for offset := 0; offset < len(text) && !t.isEmpty(); {
			p := t.findLongestMatch(text, offset, plain)
			if p.token == nil {
				offset++
				continue
			}
			if p.token.LeftStrip {
				p.span.start = consumed + len(strings.TrimRightFunc(text[consumed:p.span.start], unicode.IsSpace))
			}
			if p.token.RightStrip {
				p.span.end = len(text) - len(strings.TrimLeftFunc(text[p.span.end:], unicode.IsSpace))
			}
			if p.span.start > consumed && !yield(piece{span: span{consumed, p.span.start}}) || !yield(p) {
				return
			}
			consumed, offset = p.span.end, p.span.end
		}
		if consumed < len(text) {
			yield(piece{span: span{consumed, len(text)}})
		}
	}
}

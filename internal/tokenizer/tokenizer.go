// Package tokenizer turns text into token IDs and back, as a Hugging Face
// tokenizer.json with a BPE model describes.
//
// Encoding matches the added tokens, normalizes the text between them, splits
// it into words, and merges the symbols of each word. It adds no token of its
// own, such as a BOS: chat templates write those.
package tokenizer

import (
	"slices"
	"strings"
)

// A Part is a piece of the text to encode.
type Part struct {
	Text string
	// Plain marks text in which special tokens are not matched.
	Plain bool
}

// A Tokenizer may be used from several goroutines at once, except for AddSpecial.
type Tokenizer struct {
	source []byte // the tokenizer.json

	added                 []addedToken
	addedIDs              map[string]int32
	beforeNorm, afterNorm trie
	normalizers           []normalizer
	preTokenizers         []preTokenizer
	model                 *bpe
	decoder               decoder
	tokenBytes            []string // by ID: the bytes that a token decodes to
}

// Encode returns the IDs of the parts' joined text. Bytes that are not UTF-8
// are read as U+FFFD.
func (t *Tokenizer) Encode(parts ...Part) []int32 {
	text, plain := joinParts(parts)
	ids := make([]int32, 0, len(text)/3)
	for outer := range t.beforeNorm.splitAtTokens(text, plain) {
		if outer.token != nil {
			ids = append(ids, outer.token.ID)
			continue
		}
		normalized, normalizedPlain := t.normalizePiece(text, plain, outer.span)
		for inner := range t.afterNorm.splitAtTokens(normalized, normalizedPlain) {
			if inner.token != nil {
				ids = append(ids, inner.token.ID)
				continue
			}
			first := outer.span.start == 0 && inner.span.start == 0
			ids = t.appendWords(ids, normalized[inner.span.start:inner.span.end], first, t.preTokenizers)
		}
	}
	return ids
}

// joinParts returns the parts' text, and the byte ranges of the plain parts.
func joinParts(parts []Part) (text string, plain []span) {
	var b strings.Builder
	for _, p := range parts {
		start := b.Len()
		b.WriteString(strings.ToValidUTF8(p.Text, "\uFFFD"))
		if p.Plain && b.Len() > start {
			plain = append(plain, span{start, b.Len()})
		}
	}
	return b.String(), plain
}

// normalizePiece normalizes one piece of text. If added tokens are matched
// after normalization, it also maps the plain spans to offsets in the result.
func (t *Tokenizer) normalizePiece(text string, plain []span, piece span) (normalized string, mapped []span) {
	normalizePrefix := func(end int) string { return t.normalize(text[piece.start:min(max(end, piece.start), piece.end)]) }
	if !t.afterNorm.isEmpty() {
		for _, p := range plain {
			if p.overlaps(piece) {
				mapped = append(mapped, span{len(normalizePrefix(p.start)), len(normalizePrefix(p.end))})
			}
		}
	}
	return normalizePrefix(piece.end), mapped
}

func (t *Tokenizer) normalize(text string) string {
	for _, f := range t.normalizers {
		text = f(text)
	}
	return text
}

// appendWords splits text with each pre-tokenizer in order and appends the words' IDs.
func (t *Tokenizer) appendWords(ids []int32, text string, first bool, preTokenizers []preTokenizer) []int32 {
	if len(preTokenizers) == 0 {
		return t.model.appendWord(ids, text)
	}
	for i, word := range preTokenizers[0](text, first) {
		ids = t.appendWords(ids, word, first && i == 0, preTokenizers[1:])
	}
	return ids
}

// ID returns the ID of a token, written as in tokenizer.json.
func (t *Tokenizer) ID(token string) (int32, bool) {
	if id, ok := t.addedIDs[token]; ok {
		return id, true
	}
	id, ok := t.model.vocab[token]
	return id, ok
}

// Len returns one more than the highest ID.
func (t *Tokenizer) Len() int { return len(t.tokenBytes) }

// AddSpecial makes token special and returns its ID, which is Len if it is new.
func (t *Tokenizer) AddSpecial(token string) int32 {
	id, exists := t.ID(token)
	if !exists {
		id = int32(t.Len())
	}
	if i := slices.IndexFunc(t.added, func(a addedToken) bool { return a.Content == token }); i >= 0 {
		t.added[i].Special = true
		t.indexToken(t.added[i])
	} else {
		t.addToken(addedToken{ID: id, Content: token, Special: true})
	}
	return id
}

func (t *Tokenizer) addToken(a addedToken) {
	t.added = append(t.added, a)
	t.addedIDs[a.Content] = a.ID
	t.setTokenBytes(a.ID, a.Content)
	t.indexToken(a)
}

// indexToken inserts a into the trie that Encode searches.
func (t *Tokenizer) indexToken(a addedToken) {
	if a.Normalized {
		t.afterNorm.insert(t.normalize(a.Content), &a)
	} else {
		t.beforeNorm.insert(a.Content, &a)
	}
}

func (t *Tokenizer) setTokenBytes(id int32, text string) {
	if missing := int(id) + 1 - len(t.tokenBytes); missing > 0 {
		t.tokenBytes = append(t.tokenBytes, make([]string, missing)...)
	}
	t.tokenBytes[id] = text
}

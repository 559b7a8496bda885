package tokenizer

import (
	"encoding/json/v2"
	"strings"
	"unicode"
)

// A byte-level vocabulary writes each byte as a visible character: itself if it
// is one in Latin-1, and otherwise the next unused one from U+0100 on.
var alphabet, alphabetBytes = func() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, len(runes))
	nextUnused := rune(0x100)
	for b := range runes {
		r := rune(b)
		if r == ' ' || !unicode.IsPrint(r) {
			r = nextUnused
			nextUnused++
		}
		runes[b] = r
		bytes[r] = byte(b)
	}
	return runes, bytes
}()

func encodeByteLevel(text string) string {
	var b strings.Builder
	b.Grow(2 * len(text))
	for i := range len(text) {
		b.WriteRune(alphabet[text[i]])
	}
	return b.String()
}

// decodeByteLevel inverts encodeByteLevel. A token with any other character is returned unchanged.
func decodeByteLevel(token string) string {
	text := make([]byte, 0, 64)
	for _, r := range token {
		b, ok := alphabetBytes[r]
		if !ok {
			return token
		}
		text = append(text, b)
	}
	return string(text)
}

// BuildByteLevelJSON returns a tokenizer.json that can encode any text. IDs 0 to 255 are the
// bytes, and the special tokens and then the words follow, without repeats. A
// word is one token wherever its text occurs, and the longest match is used.
func BuildByteLevelJSON(specials, words []string) []byte {
	vocab := map[string]int32{}
	for b, r := range alphabet {
		vocab[string(r)] = int32(b)
	}
	added := []addedToken{}
	seen := map[string]bool{}
	add := func(tokens []string, special bool) {
		for _, token := range tokens {
			if _, isByte := vocab[token]; !isByte && len(token) > 1 && !seen[token] {
				seen[token] = true
				added = append(added, addedToken{ID: int32(len(vocab) + len(added)), Content: token, Special: special})
			}
		}
	}
	add(specials, true)
	add(words, false)
	byteLevel := map[string]any{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}
	data, _ := json.Marshal(map[string]any{ // these types cannot fail
		"version":       "1.0",
		"added_tokens":  added,
		"pre_tokenizer": byteLevel,
		"decoder":       byteLevel,
		"model":         map[string]any{"type": "BPE", "vocab": vocab, "merges": []string{}},
	}, jsonOptions)
	return data
}

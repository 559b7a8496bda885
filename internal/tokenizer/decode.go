package tokenizer

import (
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"
)

// A decoder converts a token to the bytes that it represents.
type decoder struct {
	steps         []func(string) string
	prefixToStrip string // is dropped from the start of the text, where encoding put it
}

func newDecoder(root *component) (decoder, error) {
	if root == nil {
		return decoder{}, errors.New("the decoder is missing")
	}
	var d decoder
	fused := false
	for _, c := range root.flattenSequence() {
		switch c.Type {
		case "ByteLevel":
			d.steps = append(d.steps, decodeByteLevel)
		case "ByteFallback":
			d.steps = append(d.steps, decodeByteToken)
		case "Replace":
			replace, err := c.newReplacer()
			if err != nil {
				return decoder{}, err
			}
			d.steps = append(d.steps, replace)
		case "Metaspace":
			d.steps = append(d.steps, strings.NewReplacer(c.Replacement, " ").Replace)
			if c.shouldPrepend(true) {
				d.prefixToStrip = " "
			}
		case "Fuse":
			fused = true
		case "Strip":
			if !fused || c.Start > 1 || c.Stop != 0 {
				return decoder{}, errors.New(`decoder "Strip" is supported only for the first character, after "Fuse"`)
			}
			if c.Start == 1 {
				d.prefixToStrip = c.Content
			}
		default:
			return decoder{}, newUnsupportedError("decoder", c.Type)
		}
	}
	return d, nil
}

func (d decoder) decodeToken(token string) string {
	for _, step := range d.steps {
		token = step(token)
	}
	return token
}

// decodeByteToken turns a token such as <0xE2> into its byte.
func decodeByteToken(token string) string {
	if len(token) == len("<0xE2>") && token[:3] == "<0x" && token[5] == '>' {
		if b, err := hex.DecodeString(token[3:5]); err == nil {
			return string(b)
		}
	}
	return token
}

// Decode returns the text of ids, special tokens included. An id outside the
// vocabulary decodes to nothing, and an invalid UTF-8 sequence to U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	s := t.NewStream()
	for _, id := range ids {
		text.WriteString(s.Next(id))
	}
	return text.String() + s.Flush()
}

// A Stream decodes one ID at a time. The concatenated results of Next and then
// Flush equal the result of Decode.
type Stream struct {
	tokenizer *Tokenizer
	started   bool
	pending   string // the first bytes of a character
}

// NewStream returns a stream at the start of a text.
func (t *Tokenizer) NewStream() *Stream { return &Stream{tokenizer: t} }

// Next returns the characters that id completes.
func (s *Stream) Next(id int32) string {
	if id < 0 || int(id) >= s.tokenizer.Len() {
		return ""
	}
	text := s.pending + s.tokenizer.tokenBytes[id]
	if !s.started {
		text = strings.TrimPrefix(text, s.tokenizer.decoder.prefixToStrip)
		s.started = true
	}
	s.pending = ""
	if utf8.ValidString(text) {
		return text
	}
	var complete strings.Builder
	for utf8.FullRuneInString(text) {
		r, n := utf8.DecodeRuneInString(text)
		// As in Hugging Face's tokenizers, a truncated character is one U+FFFD, not one per byte.
		for r == utf8.RuneError && n < len(text) && !utf8.FullRuneInString(text[:n+1]) {
			n++
		}
		complete.WriteRune(r)
		text = text[n:]
	}
	s.pending = text
	return complete.String()
}

// Flush ends the text: it returns U+FFFD if the last character is incomplete.
func (s *Stream) Flush() string {
	if s.pending == "" {
		return ""
	}
	s.pending = ""
	return string(utf8.RuneError)
}

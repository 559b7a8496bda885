package chat

import (
	"regexp"
	"strings"
	"unicode"

	"sketchlab/internal/tokenizer"
)

// A placeholder is a role's name in private-use brackets, with a rare space on
// each side. A side that has lost its space is one that the template trims.
const placeholderPadding = "\u2005"

var placeholderPattern = regexp.MustCompile("(" + placeholderPadding + "?)\uE000(system|user)\uE001(" + placeholderPadding + "?)")

// sentinel returns the part of r's placeholder that survives trimming.
func (r role) sentinel() string { return "\uE000" + string(r) + "\uE001" }

// placeholderFor returns the template's input for text. Blank text is passed
// unchanged, since trimming may continue through it into the template's own text.
func (r role) placeholderFor(text string) string {
	if strings.TrimLeftFunc(text, isSpace) == "" {
		return text
	}
	return placeholderPadding + r.sentinel() + placeholderPadding
}

// isSpace is Python's str.isspace, which also counts four separator controls.
func isSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

// A layout is a rendered prompt, split at its placeholders.
type layout []slot

// A slot is the template's own text or, if it has a role, the position of that role's text.
type slot struct {
	text                string
	role                role
	trimLeft, trimRight bool
}

func parseLayout(text string) layout {
	var l layout
	consumed := 0
	for _, m := range placeholderPattern.FindAllStringSubmatchIndex(text, -1) {
		l = append(l,
			slot{text: text[consumed:m[0]]},
			slot{role: role(text[m[4]:m[5]]), trimLeft: m[2] == m[3], trimRight: m[6] == m[7]})
		consumed = m[1]
	}
	return append(l, slot{text: text[consumed:]})
}

func (l layout) substituteText(systemText, userText string) []tokenizer.Part {
	parts := make([]tokenizer.Part, len(l))
	for i, s := range l {
		text := s.text
		switch s.role {
		case system:
			text = systemText
		case user:
			text = userText
		}
		if s.trimLeft {
			text = strings.TrimLeftFunc(text, isSpace)
		}
		if s.trimRight {
			text = strings.TrimRightFunc(text, isSpace)
		}
		parts[i] = tokenizer.Part{Text: text, Plain: s.role != ""}
	}
	return parts
}

package tsv

import (
	"strconv"
	"strings"
)

// parseStringOrList returns the strings of a cell that is a Python list, and otherwise
// the cell itself, unless that is empty.
func parseStringOrList(cell string) []string {
	if list, ok := parsePythonList(cell); ok || cell == "" {
		return list
	}
	return []string{cell}
}

// parsePythonList reads a list of strings as Python prints one: ['a', "b's"].
func parsePythonList(s string) (list []string, ok bool) {
	if s, ok = strings.CutPrefix(s, "["); !ok {
		return nil, false
	}
	for {
		s = strings.TrimSpace(s)
		if s == "]" {
			return list, true
		}
		var text string
		if text, s, ok = cutStringLiteral(s); !ok {
			return nil, false
		}
		list = append(list, text)
		if s, ok = strings.CutPrefix(strings.TrimSpace(s), ","); !ok && s != "]" {
			return nil, false
		}
	}
}

// cutStringLiteral reads the Python string literal at the start of s.
func cutStringLiteral(s string) (text, rest string, ok bool) {
	if s == "" || s[0] != '\'' && s[0] != '"' {
		return "", "", false
	}
	quote := s[0]
	rest = s[1:]
	var b strings.Builder
	for {
		i := strings.IndexAny(rest, string(quote)+`\`)
		if i < 0 {
			return "", "", false
		}
		b.WriteString(rest[:i])
		if rest[i] == quote {
			return b.String(), rest[i+1:], true
		}
		// Go has the escapes that Python prints. Python keeps an unknown one as it is.
		r, _, tail, err := strconv.UnquoteChar(rest[i:], quote)
		if err != nil {
			r = '\\'
			tail = rest[i+1:]
		}
		b.WriteRune(r)
		rest = tail
	}
}

package tree

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"sketchlab/internal/suggest"
)

// NewTypeError returns the error for a value that is not what expected describes.
func (n *Node) NewTypeError(expected string) error {
	var actual string
	switch value := n.Value.(type) {
	case string:
		actual = fmt.Sprintf("the string %q", value)
	case Table:
		actual = "a table"
	case []any, []Table:
		actual = "a list"
	default:
		actual = Format(value)
	}
	return n.Errorf("expected %s, not %s", expected, actual)
}

// ValidateKeys rejects a key of a table that is not in valid.
func (n *Node) ValidateKeys(valid []string) error {
	for _, key := range n.Keys() {
		if !slices.Contains(valid, key) {
			return n.Fields[key].Errorf("unknown key%s", FormatSuggestion(key, valid))
		}
	}
	return nil
}

// ValidateChoice rejects a string that is not in choices. A nil node is valid.
func (n *Node) ValidateChoice(choices []string) error {
	text := n.GetString()
	if n == nil || slices.Contains(choices, text) {
		return nil
	}
	return n.Errorf("unknown value %q%s", text, FormatSuggestion(text, choices))
}

// ValidateName rejects a name that is blank or has a control character.
func (n *Node) ValidateName() error {
	if name := n.GetString(); strings.TrimSpace(name) == "" || strings.ContainsFunc(name, unicode.IsControl) {
		return n.NewTypeError("one line of text")
	}
	return nil
}

// ListNames returns the key "name" of each table. The names must be present and unique.
func ListNames(tables []*Node) ([]string, error) {
	var names []string
	for _, table := range tables {
		key := table.Get("name")
		if key == nil {
			return nil, table.Errorf("needs a name")
		}
		if err := key.ValidateName(); err != nil {
			return nil, err
		}
		name := key.GetString()
		if slices.Contains(names, name) {
			return nil, table.Errorf("the name %q is used twice", name)
		}
		names = append(names, name)
	}
	return names, nil
}

// FormatSuggestion returns the suffix of an error message about a name that is not in valid.
func FormatSuggestion(name string, valid []string) string {
	if nearest := suggest.FindNearest(name, valid); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(valid) == 0 {
		return ""
	}
	return "; expected one of " + Format(valid)
}

package tokenizer

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A component is a normalizer, pre-tokenizer or decoder of tokenizer.json. Each
// type uses a few of the fields. A nil *bool defaults to true.
type component struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Decoders      []*component `json:"decoders"`

	// Replace, Split, Strip, Prepend and Digits
	Pattern    struct{ String, Regex string } `json:"pattern"`
	Content    string                         `json:"content"`
	Behavior   string                         `json:"behavior"`
	Invert     bool                           `json:"invert"`
	Start      int                            `json:"start"`
	Stop       int                            `json:"stop"`
	Prepend    string                         `json:"prepend"`
	Individual bool                           `json:"individual_digits"`

	// ByteLevel and Metaspace
	PrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex    *bool  `json:"use_regex"`
	Replacement string `json:"replacement"`
	Scheme      string `json:"prepend_scheme"`
	Split       *bool  `json:"split"`
}

func isEnabled(option *bool) bool { return option == nil || *option }

// flattenSequence returns c as a list, with nested sequences flattened.
func (c *component) flattenSequence() []*component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []*component{c}
	}
	var steps []*component
	for _, child := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Decoders) {
		steps = append(steps, child.flattenSequence()...)
	}
	return steps
}

// shouldPrepend reports whether a Metaspace puts a space before a piece of text.
// first is true for the piece that starts the input.
func (c *component) shouldPrepend(first bool) bool {
	return isEnabled(c.PrefixSpace) && c.Scheme != "never" && (first || c.Scheme != "first")
}

// newReplacer returns the function of a Replace.
func (c *component) newReplacer() (func(string) string, error) {
	if c.Pattern.String == "" {
		return nil, newUnsupportedError("Replace with the regular expression", c.Pattern.Regex)
	}
	return func(s string) string { return strings.ReplaceAll(s, c.Pattern.String, c.Content) }, nil
}

// A normalizer rewrites text before it is split.
type normalizer func(string) string

func newNormalizers(root *component) ([]normalizer, error) {
	var all []normalizer
	for _, c := range root.flattenSequence() {
		switch c.Type {
		case "NFC":
			all = append(all, norm.NFC.String)
		case "Prepend":
			all = append(all, func(s string) string {
				if s == "" {
					return s
				}
				return c.Prepend + s
			})
		case "Replace":
			replace, err := c.newReplacer()
			if err != nil {
				return nil, err
			}
			all = append(all, replace)
		default:
			return nil, newUnsupportedError("normalizer", c.Type)
		}
	}
	return all, nil
}

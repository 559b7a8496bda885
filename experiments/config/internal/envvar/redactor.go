package envvar

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// minRedactedLength is the length in bytes of the shortest value that is replaced
// in free text. A shorter one, such as "16", would match unrelated text.
const minRedactedLength = 6

// A Redactor replaces the values of environment variables with ${NAME}.
type Redactor struct{ *strings.Replacer }

// NewRedactor returns a Redactor for the current values of the named variables.
func NewRedactor(names []string) Redactor {
	// The longest value comes first, since another may be a prefix of it.
	compareLengths := func(a, b string) int { return len(os.Getenv(b)) - len(os.Getenv(a)) }
	var pairs []string
	for _, name := range slices.SortedStableFunc(slices.Values(names), compareLengths) {
		value := os.Getenv(name)
		// A path is cleaned before it is used, and so before it is printed.
		for _, form := range []string{value, filepath.Clean(value)} {
			if len(form) >= minRedactedLength {
				pairs = append(pairs, form, "${"+name+"}")
			}
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// Wrap returns a writer that redacts each write to w.
func (r Redactor) Wrap(w io.Writer) io.Writer { return redactingWriter{w, r} }

type redactingWriter struct {
	destination io.Writer
	redactor    Redactor
}

func (w redactingWriter) Write(data []byte) (int, error) {
	if _, err := io.WriteString(w.destination, w.redactor.Replace(string(data))); err != nil {
		return 0, err
	}
	return len(data), nil
}

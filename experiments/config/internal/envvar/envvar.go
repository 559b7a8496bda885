// Package envvar expands references to environment variables in paths and commands,
// and records them so that a run directory can store ${NAME} instead of the value.
package envvar

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// referencePattern matches $NAME and ${NAME}, which an experiment file may use.
	referencePattern = regexp.MustCompile(`\$\{\w+\}|\$[A-Za-z_]\w*`)
	// storedReferencePattern matches only ${NAME}, because a stored absolute path
	// may contain a literal dollar sign.
	storedReferencePattern = regexp.MustCompile(`\$\{\w+\}`)
)

// Expand replaces the variables and a leading ~ in a string of an experiment file.
// An unset or empty variable is an error.
func Expand(text string) (string, error) { return substituteVariables(text, referencePattern) }

func substituteVariables(text string, pattern *regexp.Regexp) (string, error) {
	if strings.HasPrefix(text, "~/") {
		text = "${HOME}" + text[1:]
	}
	var err error
	text = pattern.ReplaceAllStringFunc(text, func(reference string) string {
		name := parseName(reference)
		value := os.Getenv(name)
		if value == "" && err == nil {
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return text, err
}

func parseName(reference string) string { return strings.Trim(reference, "${}") }

func hasStoredReference(text string) bool {
	return storedReferencePattern.MatchString(text) || strings.HasPrefix(text, "~/")
}

// Substitutions maps an expanded string to its unexpanded form.
type Substitutions map[string]string

// RecordExpansion records that text, in a file of the directory baseDir, resolved to expanded.
func (s Substitutions) RecordExpansion(text, expanded, baseDir string) {
	unexpanded := referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		return "${" + parseName(reference) + "}"
	})
	if !hasStoredReference(unexpanded) {
		return
	}
	substituted, _ := Expand(text) // it has already succeeded for the caller
	if filepath.IsAbs(expanded) && !filepath.IsAbs(substituted) {
		unexpanded = baseDir + string(filepath.Separator) + unexpanded
	}
	s[expanded] = unexpanded
}

// ExpandStored expands and records a string that a run directory stores. It cleans
// an absolute result for which isPath is true.
func (s Substitutions) ExpandStored(text string, isPath func(expanded string) bool) (string, error) {
	if !hasStoredReference(text) {
		return text, nil
	}
	expanded, err := substituteVariables(text, storedReferencePattern)
	if err != nil {
		return "", err
	}
	if filepath.IsAbs(expanded) && isPath(expanded) {
		expanded = filepath.Clean(expanded)
	}
	s[expanded] = text
	return expanded, nil
}

// A Record holds the substitutions of one experiment.
type Record struct{ Paths, Arguments Substitutions }

// NewRecord returns an empty record.
func NewRecord() *Record { return &Record{Substitutions{}, Substitutions{}} }

// ListVariables returns the sorted names of the variables that are stored as ${NAME}.
func (r *Record) ListVariables() []string {
	var names []string
	for _, substitutions := range []Substitutions{r.Paths, r.Arguments} {
		for _, text := range substitutions {
			for _, reference := range storedReferencePattern.FindAllString(text, -1) {
				names = append(names, parseName(reference))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

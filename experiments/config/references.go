package config

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"sketchlab/experiments/config/internal/envvar"
	"sketchlab/experiments/config/internal/tree"
)

// References records the strings that were expanded from environment variables,
// so that a run directory can store ${NAME} instead of the variable's value.
// A nil pointer redacts nothing.
type References struct{ record *envvar.Record }

// NewReferences returns an empty record.
func NewReferences() *References { return &References{envvar.NewRecord()} }

// ExpandPath expands the variables in a path that a run directory stores.
func (r *References) ExpandPath(path string) (string, error) {
	return r.getRecord().Paths.ExpandStored(path, func(string) bool { return true })
}

// ExpandCommand expands the variables in a command that a run directory stores.
func (r *References) ExpandCommand(command []string) ([]string, error) {
	expanded := slices.Clone(command)
	for i, argument := range command {
		var err error
		if expanded[i], err = r.getRecord().Arguments.ExpandStored(argument, tree.IsFile); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// getRecord returns an empty record for a nil pointer.
func (r *References) getRecord() *envvar.Record {
	if r == nil {
		return envvar.NewRecord()
	}
	return r.record
}

// UnexpandedStrings lists the strings of a redacted experiment that name variables.
type UnexpandedStrings struct{ Paths, Arguments []string }

// ListUnexpanded returns what [References.ExpandExperiment] needs.
func (r *References) ListUnexpanded() UnexpandedStrings {
	return UnexpandedStrings{slices.Sorted(maps.Values(r.record.Paths)), slices.Sorted(maps.Values(r.record.Arguments))}
}

// ExpandExperiment is the inverse of [References.RedactExperiment].
func (r *References) ExpandExperiment(e *Experiment, u UnexpandedStrings) (*Experiment, error) {
	arguments, err := r.ExpandCommand(u.Arguments)
	if err != nil {
		return nil, err
	}
	inverse := NewReferences()
	for i, argument := range u.Arguments {
		inverse.record.Arguments[argument] = arguments[i]
	}
	for _, path := range u.Paths {
		if inverse.record.Paths[path], err = r.ExpandPath(path); err != nil {
			return nil, err
		}
	}
	return inverse.RedactExperiment(e), nil
}

// ListVariables returns the sorted names of the variables that are written as ${NAME}.
func (r *References) ListVariables() []string { return r.getRecord().ListVariables() }

// RedactPath returns the unexpanded form of a path or a source.
func (r *References) RedactPath(path string) string {
	return cmp.Or(r.getRecord().Paths[path], path)
}

// RedactPlugin returns a copy of p whose command and options are unexpanded.
func (r *References) RedactPlugin(p Plugin) Plugin {
	p.Command = slices.Clone(p.Command)
	for i, argument := range p.Command {
		p.Command[i] = cmp.Or(r.getRecord().Arguments[argument], argument)
	}
	p.Options = maps.Clone(p.Options)
	for name, value := range p.Options {
		if text, ok := value.(string); ok {
			p.Options[name] = r.RedactPath(text)
		}
	}
	return p
}

// RedactSettings returns a copy of s whose sources and plugins are unexpanded.
func (r *References) RedactSettings(s Settings) Settings {
	s.Data.Mix = slices.Clone(s.Data.Mix)
	s.Evals = slices.Clone(s.Evals)
	sources := []*string{&s.Model.Source, &s.Data.Source, &s.Validation.Source}
	for i := range s.Data.Mix {
		sources = append(sources, &s.Data.Mix[i].Source)
	}
	for i := range s.Evals {
		sources = append(sources, &s.Evals[i].Source)
	}
	for _, source := range sources {
		*source = r.RedactPath(*source)
	}
	for _, p := range []*Plugin{&s.Model.Tower, &s.Encoder, &s.Loss.Plugin, &s.Decoder} {
		*p = r.RedactPlugin(*p)
	}
	return s
}

// RedactExperiment returns a copy of e that holds no variable's value.
func (r *References) RedactExperiment(e *Experiment) *Experiment {
	redacted := *e
	redacted.Cache.Dir = r.RedactPath(e.Cache.Dir)
	redacted.Table.Published = r.RedactPath(e.Table.Published)
	redacted.Rows = slices.Clone(e.Rows)
	for i := range redacted.Rows {
		row := &redacted.Rows[i]
		row.Settings = r.RedactSettings(row.Settings)
		row.Stages = slices.Clone(row.Stages)
		for j := range row.Stages {
			row.Stages[j].Settings = r.RedactSettings(row.Stages[j].Settings)
		}
	}
	return &redacted
}

// RedactText replaces the values of the referenced variables in free text, such
// as an error message, with ${NAME}.
func (r *References) RedactText(text string) string {
	return NewRedactor(r.ListVariables()).Replace(text)
}

// RedactWriter is [References.RedactText] for a log that is written by whole lines.
func (r *References) RedactWriter(w io.Writer) io.Writer {
	return NewRedactor(r.ListVariables()).Wrap(w)
}

// A Redactor replaces the values of environment variables with ${NAME}.
type Redactor = envvar.Redactor

// NewRedactor returns a Redactor for the current values of the named variables.
func NewRedactor(names []string) Redactor { return envvar.NewRedactor(names) }

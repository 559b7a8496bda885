package config

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"maps"
	"time"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Plugin is an [encoder], [loss], [decoder] or [model.tower] table.
type Plugin struct {
	Name    string   `toml:"plugin,omitempty" json:"plugin,omitempty"`
	Command []string `toml:"command,omitempty" json:"command,omitempty"`
	SHA256  string   `toml:"sha256,omitempty" json:"sha256,omitempty"`
	Timeout float64  `toml:"timeout,omitempty" json:"timeout,omitzero" above:"0" max:"1000000"` // seconds per call
	// Options has a value for every option that the plugin declares.
	Options map[string]any `toml:"*" json:"options,omitempty"`

	table *tree.Node
}

// Exists reports whether the table names a plugin.
func (p Plugin) Exists() bool { return p.Name != "" || len(p.Command) > 0 }

// Spec returns what the registry needs to start the plugin.
func (p Plugin) Spec(kind plugins.Kind) registry.Spec {
	return registry.Spec{
		Kind: kind, Name: p.Name, Command: p.Command, Options: p.Options,
		SHA256: p.SHA256, Timeout: time.Duration(p.Timeout * float64(time.Second)),
	}
}

// UnmarshalJSON decodes an integral number as an int, which is valid for an option of
// either numeric type.
func (p *Plugin) UnmarshalJSON(data []byte) error {
	type plainPlugin Plugin
	*p = Plugin{}
	// Run directories were written with v1 semantics.
	err := json.Unmarshal(data, (*plainPlugin)(p), jsonv1.DefaultOptionsV1())
	for name, value := range p.Options {
		if number, ok := value.(float64); ok && number == float64(int(number)) {
			p.Options[name] = int(number)
		}
	}
	return err
}

// LocateError prefixes an error of the plugin with the file and the key that caused
// it, if they are known.
func (p Plugin) LocateError(err error) error {
	if optionErr, ok := errors.AsType[*plugins.OptionError](err); ok {
		if option := p.table.Get(optionErr.Option); option != nil && !option.Origin.IsDefault() {
			return option.Errorf("%s", optionErr.Problem)
		}
	}
	return err
}

// ToTable returns the plugin's table as the TOML parser would.
func (p Plugin) ToTable() map[string]any {
	table := Flatten("", Plugin{Name: p.Name, SHA256: p.SHA256, Timeout: p.Timeout})
	maps.Copy(table, p.Options)
	if len(p.Command) > 0 {
		table["command"] = convertToArray(p.Command)
	}
	return table
}

func convertToArray(values []string) []any {
	array := make([]any, len(values))
	for i, value := range values {
		array[i] = value
	}
	return array
}

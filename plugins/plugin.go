// Package plugins is the contract between sketchlab and its encoders, losses
// and decoders. A plugin is a program that describes itself in a [Plugin] and
// passes that to [Serve].
package plugins

import "fmt"

// Kind is the role of a plugin, and the name of its table in an experiment file.
type Kind string

// The kinds of plugin.
const (
	KindEncoder Kind = "encoder"
	KindLoss    Kind = "loss"
	KindDecoder Kind = "decoder"
)

// A Plugin describes an [Encoder], a [Loss] or a [Decoder], and constructs one.
type Plugin struct {
	Info
	// New returns the implementation for options that the host has checked
	// against Info.Options and completed with their defaults.
	New func(Options) (any, error)
	// Serial declares that the plugin is single-threaded. Its process then sets GOMAXPROCS to
	// 1, so that a call wakes no idle threads.
	Serial bool
}

// Info is a plugin's metadata, which is available before it is configured.
type Info struct {
	Kind Kind
	Name string
	// Version changes whenever the plugin's results do. Stored features and
	// runs from another version are not reused.
	Version string
	Help    string
	Options []Option
}

// An Option is a key that a plugin accepts in its table.
type Option struct {
	Name string
	// Default is a bool, an int, a float64 or a string, and determines the type.
	Default any
	Help    string
	// Choices, if any, are the only values that a string may take.
	Choices []string
	// DecodingOnly marks an option that has no effect on training, so that
	// changing it retrains nothing.
	DecodingOnly bool
	// Path marks a string that names a file or a directory, relative to the
	// experiment file, or else a Hub id. An option named source is always one.
	// The content of the file or directory is part of the plugin's fingerprint.
	Path bool
}

// Options holds a value of the declared type for every declared option.
type Options map[string]any

// Bool returns the named option.
func (o Options) Bool(name string) bool { return getOption[bool](o, name) }

// Int returns the named option.
func (o Options) Int(name string) int { return getOption[int](o, name) }

// Float returns the named option.
func (o Options) Float(name string) float64 { return getOption[float64](o, name) }

// String returns the named option.
func (o Options) String(name string) string { return getOption[string](o, name) }

func getOption[T any](o Options, name string) T {
	v, ok := o[name].(T)
	if !ok {
		panic(fmt.Sprintf("plugins: option %s is not declared with type %T", name, v))
	}
	return v
}

// An OptionError rejects the value of one option, so that the host can report where that value
// was set.
type OptionError struct {
	Option  string
	Problem string // follows the option's name: "must be at least 1, not 0"
}

func (e *OptionError) Error() string { return e.Option + " " + e.Problem }

// A Fingerprinter is a plugin whose results depend on more than its version and
// options: on weights, for instance.
type Fingerprinter interface {
	// Fingerprint identifies those inputs by their content. It replaces
	// a Hub id in a path option. The host hashes local paths itself.
	Fingerprint() (string, error)
}

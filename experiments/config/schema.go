package config

import (
	"fmt"
	"slices"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/tables"
)

// TinyModel is the source of the small, randomly initialized model that needs no files.
const TinyModel = "builtin:tiny"

// The parameter groups that a stage can train, besides its decoder's parts.
const (
	LLM        = "llm"
	Connector  = "connector"
	Projection = "projection" // the connector without its norm
	Projector  = "projector"
)

// An Experiment is a file with every variant and sweep expanded.
type Experiment struct {
	Name string `toml:"name"`
	// Device selects the back end. It is not part of any ID.
	Device string         `toml:"device" choices:"auto cpu cuda"`
	Cache  Cache          `toml:"cache"`
	Table  tables.Options `toml:"table"`
	Slurm  Slurm          `toml:"slurm,omitempty"`

	Published []tables.PublishedResult // the content of Table.Published
	Rows      []Row
}

// Cache is the [cache] table.
type Cache struct {
	Dir   string  `toml:"dir" path:"true"`
	MaxGB float64 `toml:"max_gb" min:"0" max:"1000000"`
}

// A Row is a variant at one point of its sweep. It is run once for each seed.
type Row struct {
	Name, Variant, Group string
	Point                []Assignment
	// Settings are those of the last stage, which evals use.
	Settings
	// Stages is empty if the row is only evaluated.
	Stages []Stage
}

// UsesSource reports whether a row is trained on a source or, if it is untrained,
// evaluated on it.
func (r Row) UsesSource(source string) bool {
	if len(r.Stages) == 0 {
		return slices.ContainsFunc(r.Evals, func(e Eval) bool { return e.Source == source })
	}
	return slices.ContainsFunc(r.Stages, func(s Stage) bool { return slices.Contains(s.Data.ListSources(), source) })
}

// An Assignment is the value that a sweep gives a key.
type Assignment struct {
	Key   string
	Value any
	// Location is the file and the key that hold the values.
	Location string
	// MayBeUnused reports that --set disabled training or replaced a plugin, so a
	// key that the file validly sweeps may have no effect.
	MayBeUnused bool
}

// A Stage is one phase of training, with its own optimizer.
type Stage struct {
	Name string
	Settings
}

// Settings are the keys that a variant can override.
type Settings struct {
	Seeds      []int      `toml:"seeds" min:"0" set:"true"`
	Model      Model      `toml:"model"`
	Data       Data       `toml:"data"`
	Validation Validation `toml:"validation"`
	Encoder    Plugin     `toml:"encoder"`
	Loss       Loss       `toml:"loss"`
	Decoder    Plugin     `toml:"decoder"`
	Train      Train      `toml:"train"`
	Hosted     Hosted     `toml:"hosted,omitempty"`
	Evals      []Eval     `toml:"eval" flatten:"-"`
}

// Model is the [model] table.
type Model struct {
	Source string `toml:"source" path:"source"`
	// Tower is the encoder that serves as the vision tower of a text-only language model.
	Tower       Plugin           `toml:"tower,omitempty"`
	ImageTokens ImageTokenLimits `toml:"picture_tokens,omitempty"`
	TinySize
}

// TinySize is the shape of builtin:tiny. A zero field selects its default.
type TinySize struct {
	Width  int `toml:"width,omitempty" json:"Width" min:"1" max:"8192"`
	Layers int `toml:"layers,omitempty" json:"Layers" min:"1" max:"128"`
	Heads  int `toml:"heads,omitempty" json:"Heads" min:"1" max:"128"`
	MLP    int `toml:"mlp,omitempty" json:"MLP" min:"1" max:"32768"`
}

// ImageTokenLimits bounds the token count of an image. It is written [min, max], or
// max alone. A zero field selects the model's own limit.
type ImageTokenLimits struct {
	Min int `json:"Min"`
	Max int `json:"Max"`
}

// UnmarshalNode decodes either form.
func (l *ImageTokenLimits) UnmarshalNode(n *tree.Node) error {
	bounds := n.Elements()
	if bounds == nil {
		bounds = []any{int64(0), n.Value}
	}
	if len(bounds) == 2 {
		low, lowOK := bounds[0].(int64)
		high, highOK := bounds[1].(int64)
		if lowOK && highOK && 0 <= low && low <= high && 0 < high && high <= 1<<20 {
			*l = ImageTokenLimits{int(low), int(high)}
			return nil
		}
	}
	return n.Errorf("expected the maximum token count of an image, or [minimum, maximum], not %s", Format(n.Value))
}

// Value returns the bounds as the TOML parser would.
func (l ImageTokenLimits) Value() any { return []any{int64(l.Min), int64(l.Max)} }

// Data is the [data] table.
type Data struct {
	Source  string      `toml:"source,omitempty" path:"source"`
	Mix     []MixSource `toml:"mix,omitempty"`
	Exclude []string    `toml:"exclude,omitempty"`
	BadRows string      `toml:"bad_rows" choices:"fail skip"`
	Limit   int         `toml:"limit,omitempty" min:"1"`
	// OmitMissingSketches keeps a parquet row that lacks a sketch, without the sketch.
	OmitMissingSketches bool `toml:"omit_missing_sketches,omitempty"`
	// MaxTokens is the length of the longest sample that is not a bad row.
	MaxTokens int `toml:"max_tokens" min:"1" max:"131072"`
	PromptTemplate
	TaskOptions TaskOptions `toml:"*"`
}

// ListSources returns data.source, or the sources of data.mix.
func (d Data) ListSources() []string {
	var sources []string
	if d.Source != "" {
		sources = append(sources, d.Source)
	}
	for _, component := range d.Mix {
		sources = append(sources, component.Source)
	}
	return sources
}

// A MixSource is one source of data.mix.
type MixSource struct {
	Source string  `toml:"source" path:"source"`
	Weight float64 `toml:"weight" above:"0"`
	Limit  int     `toml:"limit,omitempty" min:"1"`
}

// PromptTemplate formats a question as a prompt.
type PromptTemplate struct {
	System string `toml:"system,omitempty" json:"System"`
	// Prompt has {question} where the question goes, or else follows it.
	Prompt string `toml:"prompt,omitempty" json:"Prompt"`
	// QuestionFirst puts the text before the images in the user's turn.
	QuestionFirst bool `toml:"question_first,omitempty" json:"QuestionFirst,omitzero"`
}

// Validation is the [validation] table.
type Validation struct {
	Fraction float64 `toml:"fraction,omitempty" json:"Fraction" min:"0" below:"1"`
	Source   string  `toml:"source,omitempty" json:"Source" path:"source"`
	Limit    int     `toml:"limit,omitempty" json:"Limit" min:"1"`
	Every    int     `toml:"every" json:"Every" min:"1"`
	Keep     string  `toml:"keep" json:"Keep" choices:"last best"`
}

// Enabled reports whether there is any validation data.
func (v Validation) Enabled() bool { return v.Fraction > 0 || v.Source != "" }

// Loss is the [loss] table.
type Loss struct {
	Plugin
	Weight float64 `toml:"weight" min:"0"`
}

// Eval is an [[eval]] table.
type Eval struct {
	Name        string      `toml:"name"`
	Source      string      `toml:"source" path:"source"`
	Limit       int         `toml:"limit,omitempty" min:"1"`
	DropAlpha   bool        `toml:"drop_alpha,omitempty"`
	TaskOptions TaskOptions `toml:"*"`
	PromptTemplate
	ImageTokens ImageTokenLimits `toml:"picture_tokens,omitempty"`

	MaxTokens int `toml:"max_tokens" min:"1"`
	Sampling
	BatchSize int `toml:"batch_size" min:"1" max:"4096"`

	Rule          string   `toml:"rule,omitempty"`
	Extractor     string   `toml:"extractor"`
	Interventions []string `toml:"interventions,omitempty" set:"true"`
}

// Sampling has the decoding parameters of an eval. At temperature 0 it is greedy.
type Sampling struct {
	Temperature float64 `toml:"temperature" json:"Temperature" min:"0"`
	TopP        float64 `toml:"top_p" json:"TopP" above:"0" max:"1"`
	TopK        int     `toml:"top_k" json:"TopK" min:"0"`
}

// ListVariants returns the names of the variants, in order.
func (e *Experiment) ListVariants() []string {
	var variants []string
	for i, row := range e.Rows {
		if i == 0 || row.Variant != e.Rows[i-1].Variant {
			variants = append(variants, row.Variant)
		}
	}
	return variants
}

// SelectRows returns the rows of the named variants, or all rows if none is named.
func (e *Experiment) SelectRows(variants []string) ([]Row, error) {
	valid := e.ListVariants()
	for _, name := range variants {
		if !slices.Contains(valid, name) {
			return nil, fmt.Errorf("no variant is called %q%s", name, tree.FormatSuggestion(name, valid))
		}
	}
	return slices.DeleteFunc(slices.Clone(e.Rows), func(row Row) bool {
		return len(variants) > 0 && !slices.Contains(variants, row.Variant)
	}), nil
}

package config

import "sketchlab/experiments/config/internal/tree"

// Hosted is the [hosted] table: a model behind an OpenAI-compatible endpoint,
// which answers a row's evals. A zero field selects its default.
type Hosted struct {
	URL   string `toml:"url,omitempty" json:"URL"`
	Model string `toml:"model,omitempty" json:"Model"`
	// Sketches makes the row's own model generate sketches for it. If false, the row is not trained.
	Sketches    bool `toml:"sketches,omitempty" json:"Sketches"`
	Reasoning   bool `toml:"reasoning,omitempty" json:"Reasoning"`
	MaxSegments int  `toml:"max_segments,omitempty" json:"MaxSegments" min:"1"`
	MaxTokens   int  `toml:"max_tokens,omitempty" json:"MaxTokens" min:"1"`

	Connection
}

// Connection holds the keys of [hosted] that do not change its responses.
type Connection struct {
	// KeyVariable is the name of the environment variable that holds the key.
	KeyVariable string  `toml:"key_variable,omitempty" json:"KeyVariable"`
	Timeout     float64 `toml:"timeout,omitempty" json:"Timeout" above:"0" max:"1000000"` // seconds
	Attempts    int     `toml:"attempts,omitempty" json:"Attempts" min:"1"`
	Concurrency int     `toml:"concurrency,omitempty" json:"Concurrency" min:"1" max:"256"`
}

// Exists reports whether a hosted model answers.
func (h Hosted) Exists() bool { return h.URL != "" || h.Model != "" }

// IsStandalone reports whether a hosted model answers without a local model.
func (h Hosted) IsStandalone() bool { return h.Exists() && !h.Sketches }

// decodeHosted returns a row's [hosted] table.
func decodeHosted(row *tree.Node) (h Hosted, err error) {
	table := row.Get("hosted")
	if table == nil {
		return h, nil
	}
	if err := tree.Decode(table, &h); err != nil {
		return h, err
	}
	if (h.Exists() || h.Sketches) && (h.URL == "" || h.Model == "") {
		return h, table.Errorf("needs both a url and a model")
	}
	return h, nil
}

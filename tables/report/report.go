// Package report writes a study as one HTML file that needs no network: its
// tables, plots of sweeps, interventions and training, and a browser of items.
package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"

	"sketchlab/tables"
)

// A Browser holds items of one eval with the responses of every variant.
type Browser struct {
	Eval    string           `json:"eval"`
	Total   int              `json:"total"` // items in the eval, of which Items may be a subset
	Sources []ResponseSource `json:"sources"`
	Items   []Item           `json:"items"`
}

// A ResponseSource is the run that generated a response.
type ResponseSource struct {
	Variant      string `json:"variant"`
	Seed         uint64 `json:"seed,string"`
	Intervention string `json:"intervention,omitempty"`
}

// An Item is a question. Its images and sketches are data URLs.
type Item struct {
	ID        string     `json:"id"`
	Prompt    string     `json:"prompt"`
	Reference string     `json:"reference"`
	Images    []string   `json:"images,omitempty"`
	Sketches  []string   `json:"sketches,omitempty"`
	Responses []Response `json:"responses"` // one for each of Browser.Sources
}

// A Response is a trace with its score.
type Response struct {
	Trace     []TracePart `json:"trace,omitempty"`
	Answer    string      `json:"answer"`
	Score     float64     `json:"score"` // from 0 to 1
	Unparsed  bool        `json:"unparsed,omitempty"`
	Truncated bool        `json:"truncated,omitempty"`
	Error     string      `json:"error,omitempty"`
}

// A TracePart is either text or a span of latents.
type TracePart struct {
	Text    string `json:"text,omitempty"`
	Latents int    `json:"latents,omitempty"`
	Forced  bool   `json:"forced,omitempty"`
	Sketch  string `json:"sketch,omitempty"` // the decoded latents, as a data URL
}

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	style string
	//go:embed report.js
	script string

	pageTemplate = template.Must(template.New("report").Parse(pageSource))
)

type plotSection struct {
	ID, Title, Description string
	Plots                  []plot
}

// Write writes the report of a study.
func Write(w io.Writer, study tables.Study, browsers []Browser) error {
	comparison, err := tables.Compare(study)
	if err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(script))
	return pageTemplate.Execute(w, struct {
		*tables.Comparison
		Sections   []plotSection
		Browsers   []Browser
		Style      template.CSS
		Script     template.JS
		ScriptHash string
	}{
		Comparison: comparison,
		Sections: []plotSection{
			{"sweeps", "Sweeps", "Scores with 95% intervals. A ring marks the point chosen on validation data.",
				buildPlots(buildSweepCharts(study, comparison))},
			{"interventions", "Interventions", "Scores with 95% intervals when the latents are replaced. A model that uses its latents falls under swap.",
				buildPlots(buildInterventionCharts(study, comparison))},
			{"training", "Training", "A line for each seed.", buildPlots(buildTrainingCharts(study))},
		},
		Browsers:   browsers,
		Style:      template.CSS(style),
		Script:     template.JS(script),
		ScriptHash: base64.StdEncoding.EncodeToString(digest[:]),
	})
}

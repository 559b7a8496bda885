package tables

import (
	"encoding/csv"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"strconv"
	"strings"
)

// A scoreRecord is one row of the CSV and JSON output.
type scoreRecord struct {
	Variant       string   `json:"variant"`
	Eval          string   `json:"eval"`
	Metric        string   `json:"metric"`
	Value         float64  `json:"value"`
	Low           *float64 `json:"low"`
	High          *float64 `json:"high"`
	N             int      `json:"n"`
	Intervention  string   `json:"intervention,omitempty"`
	Group         string   `json:"group,omitempty"`
	Seeds         int      `json:"seeds"`
	OneSeed       bool     `json:"one_seed,omitzero"`
	Published     bool     `json:"published,omitzero"`
	Chosen        bool     `json:"chosen,omitzero"`
	Delta         *float64 `json:"delta,omitzero"`
	DeltaLow      *float64 `json:"delta_low,omitzero"`
	DeltaHigh     *float64 `json:"delta_high,omitzero"`
	P             *float64 `json:"p,omitzero"`
	ResponseCount int      `json:"replies"`
	Unparsed      int      `json:"unparsed"`
	Truncated     int      `json:"cut_off"`
	latentRates            // embedded, so that its keys are in the same JSON object
	Stale         bool     `json:"stale,omitzero"`
	InTraining    int      `json:"in_training,omitzero"`
	Changed       *int     `json:"changed,omitzero"`
}

// latentRates holds nil for a rate whose denominator is 0.
type latentRates struct {
	TriggerRate *float64 `json:"trigger_rate,omitzero"` // percent of responses
	MeanLength  *float64 `json:"mean_length,omitzero"`  // steps per span
	ForcedRate  *float64 `json:"forced_rate,omitzero"`  // percent of spans
	Similarity  *float64 `json:"similarity,omitzero"`
}

func (s *Score) computeLatentRates() latentRates {
	l := s.Latents
	if l == nil {
		return latentRates{}
	}
	ratio := func(a, b int) *float64 {
		if b == 0 {
			return nil
		}
		return new(float64(a) / float64(b))
	}
	return latentRates{ratio(100*l.Triggered, s.ResponseCount), ratio(l.Steps, l.Spans), ratio(100*l.Forced, l.Spans), l.Similarity}
}

func (s *Score) toRecord() scoreRecord {
	r := scoreRecord{
		Variant: s.Variant, Eval: s.Eval, Metric: s.Metric, Value: s.Value, N: s.N,
		Intervention: s.Intervention, Group: s.Group,
		Seeds: s.Seeds, OneSeed: s.OneSeed, Published: s.Published, Chosen: s.Chosen,
		ResponseCount: s.ResponseCount, Unparsed: s.Unparsed, Truncated: s.Truncated, latentRates: s.computeLatentRates(),
		Stale: s.Stale, InTraining: s.InTraining, Changed: s.Changed,
	}
	if !s.Published {
		r.Low, r.High = &s.Low, &s.High
	}
	if d := s.Delta; d != nil {
		r.Delta, r.DeltaLow, r.DeltaHigh, r.P = &d.Value, &d.Low, &d.High, d.P
	}
	return r
}

func writeJSON(w io.Writer, c *Comparison) error {
	document := struct {
		Rows     []scoreRecord `json:"rows"`
		Baseline string        `json:"baseline,omitempty"`
		Notes    []string      `json:"notes,omitempty"`
	}{Baseline: c.Baseline, Notes: c.Notes}
	for _, score := range c.Scores {
		document.Rows = append(document.Rows, score.toRecord())
	}
	// Names come from users' files: invalid UTF-8 becomes U+FFFD, and U+2028 is escaped.
	encoder := jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true))
	return json.MarshalEncode(encoder, document)
}

func writeCSV(w io.Writer, scores []*Score) error {
	rows := [][]string{{
		"variant", "eval", "metric", "value", "low", "high", "n", "intervention", "group",
		"seeds", "one_seed", "published", "chosen", "delta", "delta_low", "delta_high", "p",
		"replies", "unparsed", "cut_off", "trigger_rate", "mean_length", "forced_rate", "similarity",
		"stale", "in_training", "changed",
	}}
	text, number, integer, flag := escapeCSVFormula, formatCSVNumber, strconv.Itoa, strconv.FormatBool
	for _, score := range scores {
		r := score.toRecord()
		var changed string
		if r.Changed != nil {
			changed = integer(*r.Changed)
		}
		rows = append(rows, []string{
			text(r.Variant), text(r.Eval), text(r.Metric), number(&r.Value), number(r.Low), number(r.High), integer(r.N),
			text(r.Intervention), text(r.Group),
			integer(r.Seeds), flag(r.OneSeed), flag(r.Published), flag(r.Chosen),
			number(r.Delta), number(r.DeltaLow), number(r.DeltaHigh), number(r.P),
			integer(r.ResponseCount), integer(r.Unparsed), integer(r.Truncated),
			number(r.TriggerRate), number(r.MeanLength), number(r.ForcedRate), number(r.Similarity),
			flag(r.Stale), integer(r.InTraining), changed,
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// escapeCSVFormula prefixes an apostrophe to text that a spreadsheet would evaluate as a formula.
func escapeCSVFormula(text string) string {
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

func formatCSVNumber(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'g', 10, 64)
}

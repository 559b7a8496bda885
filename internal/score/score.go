// Package score computes a benchmark's metrics from a model's responses.
//
// An extractor finds the answer in each response, and a [Rule] scores the answers and
// aggregates them. Both need only the response and its [Reference], so stored responses
// can be rescored without the model or the benchmark's file.
package score

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sketchlab/engine/parallel"
	"sketchlab/engine/picture"
	"sketchlab/internal/score/extract"
)

// Version changes whenever the same responses could get different scores.
const Version = "2"

// A Reference is the ground truth and the labels of one item. Its fields are hashed
// into decoding IDs, so a new one would invalidate every stored response.
type Reference struct {
	// Answers holds the correct option's letter, or else every accepted answer.
	Answers []string `json:"answers"`
	// Options holds the texts of options A, B and so on; "" is an absent one.
	Options []string `json:"options,omitempty"`
	// Group joins items that are not independent: a pair, the rotations of a
	// question, or the questions on one image. An item without one is independent.
	Group       string `json:"group,omitempty"`
	Category    string `json:"category,omitempty"`
	Subcategory string `json:"subcategory,omitempty"`
	Split       string `json:"split,omitempty"`
	// Cycle is the option rotation of an HRBench item, or the figure and question
	// of a HallusionBench item within its set.
	Cycle string `json:"cycle,omitempty"`
}

// A Response is a model's output for one item.
type Response struct {
	Reference Reference
	Text      string
	// Truncated reports that the token limit ended the response.
	Truncated bool
	// Drawing is the input of [Rule.ScoreDrawing]. It is nil if the model generates no images.
	Drawing *Drawing
}

// A Drawing holds the images that a model generated for an item, and those to compare them with.
type Drawing struct {
	Input    picture.Source // the item's first image
	Target   picture.Source // the last ground-truth sketch; nil if the benchmark has none
	Sketches []picture.Source
}

// An ItemScore is the result for one response.
type ItemScore struct {
	// Answer is the extracted answer, or "" if there is none.
	Answer string `json:"answer"`
	// Score is in [0, 1]. Only VQA and ANLS give partial credit.
	Score float64 `json:"score"`
	// Unparsed reports that the response is complete but has no answer.
	Unparsed bool `json:"unparsed,omitzero"`
	// Visual is the result of [Rule.ScoreDrawing], or nil.
	Visual any `json:"visual,omitzero"`
}

// A Metric is one statistic of a benchmark.
type Metric struct {
	Name       string
	Value, Max float64
	// N is the sample size of Value: items, or groups that are scored as a unit.
	N int
	// Influence has one linearized term for each of the C independent clusters of
	// items behind Value. The terms sum to 0, and Var(Value) ≈ C/(C-1) Σ term².
	// Their order depends only on the references, so two models' terms are paired.
	Influence []float64
	// Headline marks the metrics that papers report for this benchmark.
	Headline bool
}

// A Result is the score of a model on a benchmark.
type Result struct {
	Items []ItemScore // one for each response
	// Metrics starts with the primary one, and ends with those of categories.
	Metrics []Metric
	// No response counts as both unparsed and truncated. One that is truncated after
	// its answer is still scored on that answer.
	Unparsed, Truncated int
}

// The extractor names.
const (
	Strict     = "strict"
	VLMEvalKit = "vlmevalkit"
)

var extractors = map[string]extract.Extractor{
	Strict:     extract.Strict,
	VLMEvalKit: extract.VLMEvalKit,
}

// ListExtractors returns the sorted names of the extractors.
func ListExtractors() []string { return slices.Sorted(maps.Keys(extractors)) }

// FormatOptionLetter returns the letter of the option at index, as [Reference.Answers] holds it.
func FormatOptionLetter(index int) string { return extract.FormatOptionLetter(index) }

// Score scores responses, which must be in the order of their benchmark's items.
// An empty extractorName selects [Strict].
func Score(ruleName, extractorName string, responses []Response) (Result, error) {
	rule, err := LookUpRule(ruleName)
	if err != nil {
		return Result{}, err
	}
	extractor, err := lookUpName("extractor", cmp.Or(extractorName, Strict), extractors)
	if err != nil {
		return Result{}, err
	}
	if len(responses) == 0 {
		return Result{}, errors.New("there are no responses to score")
	}

	result := Result{Items: make([]ItemScore, len(responses))}
	err = parallel.ForEach(len(responses), func(i int) (err error) {
		result.Items[i], err = rule.scoreItem(extractor, responses[i])
		if err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
		return nil
	})
	if err != nil {
		return Result{}, err
	}
	for i, item := range result.Items {
		switch {
		case responses[i].Truncated:
			result.Truncated++
		case item.Unparsed:
			result.Unparsed++
		}
	}
	result.Metrics = rule.ComputeMetrics(newItems(responses, result.Items))
	return result, nil
}

func (r Rule) scoreItem(extractor extract.Extractor, response Response) (result ItemScore, err error) {
	if err := r.Validate(response.Reference); err != nil {
		return result, err
	}
	result.Answer, result.Score = r.ScoreResponse(extractor, response)
	result.Unparsed = result.Answer == "" && !response.Truncated
	if r.ScoreDrawing != nil && response.Drawing != nil {
		result.Visual, err = r.ScoreDrawing(*response.Drawing)
	}
	return result, err
}

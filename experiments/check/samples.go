package check

import (
	"context"
	"fmt"
	"strconv"

	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/plan"
	"sketchlab/plugins"
)

// A Sample is one training sequence, as a stage collates it.
type Sample struct {
	Stage      string
	Number     int // in the stage's order, from 1
	ID         string
	TokenCount int
	Segments   []Segment
}

// A Segment is a run of text, an image or a latent span.
type Segment struct {
	Loss       string // "text loss", "latent loss" or "no loss"
	TokenCount int
	Content    string
}

// describeSamples returns the first count samples of each stage that trains on responses.
func describeSamples(ctx context.Context, collators *collate.Factory, job *plan.Job, count int) (samples []Sample, err error) {
	for _, s := range job.Stages {
		if s.Objective != plan.ResponseObjective {
			continue
		}
		described, err := describeStageSamples(ctx, collators, job, s, count)
		if err != nil {
			return nil, err
		}
		samples = append(samples, described...)
	}
	return samples, nil
}

func describeStageSamples(ctx context.Context, collators *collate.Factory, job *plan.Job, s plan.Stage, count int) (samples []Sample, err error) {
	s.Targets.Targets.Standardize = false // the values are not shown, and fitting is slow
	s.Corpus.BatchSize = 1
	collator, err := collators.Open(ctx, job.Source, s, job.Seed)
	if err != nil {
		return nil, err
	}
	defer collator.Close()
	sampler := data.NewSampler(s.Corpus, job.Seed)
	for i := range min(count, s.Corpus.SampleCount) {
		rows := sampler.GetRows(i)
		row, err := s.Corpus.Train.At(rows[0])
		if err != nil {
			return nil, err
		}
		sequences, err := collator.CollateRows(ctx, s.Corpus.Train, rows, sampler.GetSeeds(i))
		if err != nil {
			return nil, err
		}
		for _, sequence := range sequences { // none if the row is skipped
			sample := Sample{Stage: s.Name, Number: i + 1, ID: row.ID, TokenCount: sequence.Len()}
			for _, segment := range sequence {
				sample.Segments = append(sample.Segments, describeSegment(segment, collator.Model.Backbone.Tokenizer.Decode))
			}
			samples = append(samples, sample)
		}
	}
	return samples, nil
}

var feedDescriptions = map[plugins.Feed]string{
	plugins.FeedSelf:        "the model's own states",
	plugins.FeedThrough:     "the model's own states, with their gradients",
	plugins.FeedTarget:      "their targets",
	plugins.FeedPlaceholder: "a learned constant",
}

func describeSegment(segment plugins.Segment, decode func([]int32) string) Segment {
	described := Segment{Loss: "no loss", TokenCount: segment.Len()}
	switch segment := segment.(type) {
	case *plugins.Text:
		described.Content = strconv.Quote(decode(segment.IDs))
		if segment.Supervised {
			described.Loss = "text loss"
		}
	case *plugins.Picture:
		described.Content = "(image)"
		if segment.Redraws > 0 {
			described.Content = fmt.Sprintf("(image, redrawn %s)", units.FormatCount(segment.Redraws, "time"))
		}
	case *plugins.Span:
		described.Content = fmt.Sprintf("(latents, fed %s)", feedDescriptions[segment.Feed])
		if segment.Targets.Rows > 0 {
			described.Loss = "latent loss"
		}
	}
	return described
}

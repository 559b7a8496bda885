package collate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sketchlab/engine/parallel"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/internal/dataset"
	"sketchlab/internal/tokenizer"
	"sketchlab/plugins"
)

// A Collator turns a stage's samples into training sequences. It does not use the model's
// backend, so it can run during a step.
type Collator struct {
	Model   *model.Model
	Reader  *data.Reader
	Vision  features.Source
	Targets *features.Targets // nil if spans get none

	rerenderer *features.Rerenderer // nil if shapesOnly
	shapesOnly bool
}

// Close frees the model and stops its plugins.
func (c *Collator) Close() {
	if c.rerenderer != nil {
		c.rerenderer.Close()
	}
	c.Model.Close()
}

// CollateRows returns the conversations of some rows of samples, except for skipped rows.
func (c *Collator) CollateRows(ctx context.Context, samples dataset.Samples, rows []int, seeds data.SampleSeeds) (sequences []plugins.Sequence, err error) {
	err = c.Reader.Read(ctx, samples, rows, func(batch []data.IndexedSample) (err error) {
		sequences, err = c.CollateSamples(ctx, batch, seeds)
		return err
	})
	return sequences, err
}

// CollateSamples returns each sample's conversation: its prompt, and then its response as
// the decoder lays it out.
func (c *Collator) CollateSamples(ctx context.Context, samples []data.IndexedSample, seeds data.SampleSeeds) ([]plugins.Sequence, error) {
	responses, err := c.buildResponses(ctx, samples, seeds)
	if err != nil {
		return nil, err
	}
	encoded, err := c.Vision.Get(ctx, features.ListInputImages(samples))
	if err != nil {
		return nil, err
	}
	images := make([][]plugins.Features, len(samples))
	for i, sample := range samples {
		images[i], encoded = encoded[:len(sample.Images)], encoded[len(sample.Images):]
	}
	sequences := make([]plugins.Sequence, len(samples))
	err = parallel.ForEach(len(samples), func(i int) error {
		sample := samples[i]
		prompt, err := c.Model.BuildPrompt(c.Model.Metadata.PromptTemplate, sample.Question, images[i])
		if err != nil {
			return fmt.Errorf("%s: %w", sample.ID, err)
		}
		sequences[i] = append(prompt, c.tokenizeResponse(responses[i])...) // prompt is not used again
		if length, limit := sequences[i].Len(), c.Reader.Corpus.MaxTokens; length > limit {
			return &data.BadRowError{ID: sample.ID, Cause: fmt.Errorf(
				"its %d tokens are more than data.max_tokens, %d; raise that, lower model.picture_tokens or set data.bad_rows = \"skip\"", length, limit)}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sequences, nil
}

func (c *Collator) buildResponses(ctx context.Context, samples []data.IndexedSample, seeds data.SampleSeeds) ([]plugins.Sequence, error) {
	traces := make([]plugins.Sample, len(samples))
	for i, sample := range samples {
		traces[i] = plugins.Sample{Steps: sample.Steps, Answer: sample.Answer, Seed: seeds.Get(sample.Index)}
	}
	responses, err := c.Model.Decoder.Layout(c.Model.SpecialTokens, traces)
	if err == nil && !c.shapesOnly {
		err = c.attachTargets(ctx, samples, responses)
	}
	if err != nil {
		return nil, err
	}
	return responses, c.attachImageFeatures(ctx, samples, responses)
}

// attachTargets gives each span that names a sketch its targets.
func (c *Collator) attachTargets(ctx context.Context, samples []data.IndexedSample, responses []plugins.Sequence) error {
	var spans []*plugins.Span
	var sketches features.ImageList
	for i, response := range responses {
		for _, segment := range response {
			if span, ok := segment.(*plugins.Span); ok && span.Sketch != plugins.NoSketch {
				spans = append(spans, span)
				sketches.Add(samples[i].ID, samples[i].Sketches[span.Sketch])
			}
		}
	}
	if len(spans) == 0 {
		return nil
	}
	if c.Targets == nil {
		return fmt.Errorf("decoder %s gives a span targets, but the stage does not train the head that predicts them", c.Model.Decoder.Info().Name)
	}
	targets, err := c.Targets.Get(ctx, sketches)
	for i := range targets {
		spans[i].Targets = targets[i]
	}
	return err
}

// attachImageFeatures gives the responses' image segments the features of their sketches.
func (c *Collator) attachImageFeatures(ctx context.Context, samples []data.IndexedSample, responses []plugins.Sequence) error {
	type group struct {
		segments []*plugins.Picture
		sketches features.ImageList
	}
	groups := map[int]group{} // by the number of rerendering passes
	for i, response := range responses {
		for _, segment := range response {
			if image, ok := segment.(*plugins.Picture); ok {
				g := groups[image.Redraws]
				g.segments = append(g.segments, image)
				g.sketches.Add(samples[i].ID, samples[i].Sketches[image.Sketch])
				groups[image.Redraws] = g
			}
		}
	}
	for _, passCount := range slices.Sorted(maps.Keys(groups)) {
		encoded, err := c.encodeSketches(ctx, groups[passCount].sketches, passCount)
		if err != nil {
			return err
		}
		for i, image := range groups[passCount].segments {
			image.Features, image.Grid = encoded[i].Tokens, encoded[i].Grid
		}
	}
	return nil
}

func (c *Collator) encodeSketches(ctx context.Context, sketches features.ImageList, passCount int) ([]plugins.Features, error) {
	if c.shapesOnly {
		return c.Vision.Get(ctx, sketches)
	}
	return c.rerenderer.Get(ctx, sketches, passCount)
}

// tokenizeResponse tokenizes a response's text, and adds the chat template's text around it.
// That text is supervised, unless the response supervises only latents.
func (c *Collator) tokenizeResponse(response plugins.Sequence) plugins.Sequence {
	b := c.Model.Backbone
	_, latentCount := CountSupervised(response)
	supervisesText := latentCount == 0 || slices.ContainsFunc(response, func(segment plugins.Segment) bool {
		text, ok := segment.(*plugins.Text)
		return ok && text.Supervised
	})
	if b.ResponsePrefix != "" && len(response) > 0 {
		if text, ok := response[0].(*plugins.Text); ok && text.Plain != "" {
			text.Plain = b.ResponsePrefix + text.Plain
		} else {
			response = append(plugins.Sequence{&plugins.Text{Plain: b.ResponsePrefix, Supervised: supervisesText}}, response...)
		}
	}
	for _, segment := range response {
		if text, ok := segment.(*plugins.Text); ok && text.Plain != "" {
			text.IDs = b.Tokenizer.Encode(tokenizer.Part{Text: text.Plain, Plain: true})
			text.Plain = ""
		}
	}
	if supervisesText {
		response = append(response, &plugins.Text{IDs: b.EndOfTurn, Supervised: true})
	}
	return response
}

// CountSupervised counts the tokens and the latents that the losses are means over.
func CountSupervised(sequence plugins.Sequence) (tokenCount, latentCount int) {
	for _, segment := range sequence {
		if text, ok := segment.(*plugins.Text); ok && text.Supervised {
			tokenCount += text.Len()
		} else if span, ok := segment.(*plugins.Span); ok && span.Sketch != plugins.NoSketch {
			latentCount += span.Steps
		}
	}
	return tokenCount, latentCount
}

// WarmCache computes the features that rows will need, and reports each chunk's size to
// onChunk. Sorted rows are the fastest to read. It stops early if the cache is full, which
// leaves the rest for the steps to compute.
func (c *Collator) WarmCache(ctx context.Context, samples dataset.Samples, rows []int, onChunk func(rowCount int) error) error {
	listImages := features.ListInputImages
	if c.Model.Core.GeneratesImages() { // the tower encodes the sketches too
		listImages = features.ListAllImages
	}
	hasSpace := true
	for chunk := range slices.Chunk(rows, features.ChunkSize) {
		err := c.Reader.Read(ctx, samples, chunk, func(batch []data.IndexedSample) (err error) {
			hasSpace, err = c.Vision.Warm(ctx, listImages(batch))
			if hasSpace && err == nil && c.Targets != nil {
				hasSpace, err = c.Targets.Source.Warm(ctx, features.ListSketches(batch))
			}
			return err
		})
		if !hasSpace || err != nil {
			return err
		}
		if err := onChunk(len(chunk)); err != nil {
			return err
		}
	}
	return nil
}

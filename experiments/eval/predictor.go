package eval

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sketchlab/core"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/intervention"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
	"sketchlab/plugins"
)

// A Predictor decodes the items of one eval.
type Predictor struct {
	job    *plan.Job
	eval   plan.Eval
	model  *model.Model
	vision features.Source

	// These are nil without an intervention.
	baseline   []rundir.Prediction
	isAffected intervention.Selector
	modify     intervention.Modifier
}

// Predict calls send with a prediction for each of the item indices, in any order.
func (p *Predictor) Predict(ctx context.Context, indices []int, send func(rundir.Prediction) error) error {
	var requested []rundir.Prediction // in the order of the requests
	requests := func(yield func(core.Request, error) bool) {
		for _, index := range indices {
			request, prediction, err := p.PrepareItem(ctx, index)
			if err == nil && request == nil {
				err = send(prediction)
			}
			if err != nil {
				yield(core.Request{}, err)
				return
			}
			if request == nil {
				continue
			}
			requested = append(requested, prediction)
			if !yield(*request, nil) {
				return
			}
		}
	}
	settings := p.eval.Settings
	return p.model.NewGenerator(settings.BatchSize, settings.Sampling).Run(ctx, requests, func(response core.Response) error {
		prediction := requested[response.Index]
		if err := p.recordResponse(&prediction, response); err != nil {
			return err
		}
		return send(prediction)
	})
}

// PrepareItem returns the request for an item, and its prediction so far. The request is nil
// if that prediction is complete: the item is a bad row, or the intervention cannot affect it.
func (p *Predictor) PrepareItem(ctx context.Context, index int) (*core.Request, rundir.Prediction, error) {
	item, err := p.eval.Items.At(index)
	if err != nil {
		return nil, rundir.Prediction{}, err
	}
	if p.isAffected != nil && !p.isAffected(index, item) {
		return nil, p.copyBaseline(index), nil
	}
	prediction := rundir.Prediction{Index: index, ID: item.ID}
	request := &core.Request{MaxTokens: p.eval.Settings.MaxTokens, Seed: p.job.Seed<<32 | uint64(index)}
	request.Prompt, err = p.buildPrompt(ctx, item)
	if err == nil && p.modify != nil {
		err = p.modify(ctx, request, index, item)
	}
	if badRow, ok := errors.AsType[*data.BadRowError](err); ok {
		prediction.Error = badRow.Cause.Error()
		return nil, prediction, nil
	}
	return request, prediction, err
}

func (p *Predictor) buildPrompt(ctx context.Context, item dataset.Item) (plugins.Sequence, error) {
	return collate.BuildItemPrompt(ctx, p.model, p.vision, p.eval.Settings.PromptTemplate, item)
}

// copyBaseline returns an item's baseline prediction, without the offsets of its stored latents.
func (p *Predictor) copyBaseline(index int) rundir.Prediction {
	prediction := p.baseline[index]
	prediction.Spans = slices.Clone(prediction.Spans)
	for i := range prediction.Spans {
		prediction.Spans[i].Stored = nil
	}
	return prediction
}

// recordResponse writes a response into a prediction. The text has no special tokens, no
// placeholders and no stop token; each span records its offset in that text.
func (p *Predictor) recordResponse(prediction *rundir.Prediction, response core.Response) error {
	sketches, err := p.model.RenderSpans(response.Spans)
	if err != nil {
		return err
	}
	var text strings.Builder
	detokenizer := p.model.Backbone.Tokenizer.NewStream()
	next := 0
	writeUntil := func(end int) {
		for ; next < min(end, len(response.Tokens)); next++ {
			if id := response.Tokens[next]; !slices.Contains(p.model.SpecialTokens, id) && !slices.Contains(p.model.Backbone.StopTokens, id) {
				text.WriteString(detokenizer.Next(id))
			}
		}
	}
	for i, span := range response.Spans {
		writeUntil(span.Start)
		next += span.Steps
		stored := rundir.Span{TextOffset: text.Len(), Steps: span.Steps, Forced: span.Forced, Image: sketches[i]}
		if p.eval.Intervention == nil {
			stored.Latents = span.Latents
		}
		prediction.Spans = append(prediction.Spans, stored)
	}
	writeUntil(len(response.Tokens))
	prediction.Text = text.String() + detokenizer.Flush()
	prediction.Tokens = len(response.Tokens)
	prediction.Truncated = response.Truncated
	return nil
}

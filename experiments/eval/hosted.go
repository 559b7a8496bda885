package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"sketchlab/core"
	"sketchlab/engine/picture"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/tokenizer"
	"sketchlab/plugins"
)

// defaultConcurrency is the number of items that a hosted model is sent at a time, by default.
const defaultConcurrency = 4

// A hostedPredictor has a hosted model write the text. The local model, if there is one, only
// generates the sketches.
type hostedPredictor struct {
	local *Predictor
	mu    sync.Mutex // held while the local model runs, or a prediction is sent
}

// predictHosted is [Predictor.Predict] for this rank's shard of the items. The ranks divide
// hosted.concurrency among them, so some may get no items.
func predictHosted(ctx context.Context, local *Predictor, group *ranks.Group, indices []int, send func(rundir.Prediction) error) error {
	h := &hostedPredictor{local: local}
	concurrency := cmp.Or(local.job.Row.Hosted.Concurrency, defaultConcurrency)
	slots := group.Shard(concurrency)
	workers, workerCtx := errgroup.WithContext(ctx)
	workers.SetLimit(slots.Len())
	for i, index := range indices {
		if slot := i % concurrency; slot < slots.Start || slot >= slots.End {
			continue
		}
		if workerCtx.Err() != nil {
			break
		}
		workers.Go(func() error {
			return pipeline.RecoverPanic(func() error {
				prediction, err := h.predictItem(workerCtx, index)
				if err != nil {
					return err
				}
				h.mu.Lock()
				defer h.mu.Unlock()
				return send(prediction)
			})
		})
	}
	return cmp.Or(workers.Wait(), ctx.Err())
}

func (h *hostedPredictor) predictItem(ctx context.Context, index int) (rundir.Prediction, error) {
	job, e := h.local.job, h.local.eval
	item, err := e.Items.At(index)
	if err != nil {
		return rundir.Prediction{}, err
	}
	prediction := rundir.Prediction{Index: index, ID: item.ID}
	request := synthetic.DialogueRequest{Prompt: item.Prompt, MaxSegments: job.Row.Hosted.MaxSegments}
	request.Image, err = decodeFirstImage(item)
	if errors.Is(err, dataset.ErrUnreadable) {
		return prediction, fmt.Errorf("item %s: %w", item.ID, err)
	}
	if err != nil {
		prediction.Error = err.Error()
		return prediction, nil
	}
	sketcher := sketchGenerator{predictor: h.local, mu: &h.mu, item: item}
	if h.local.model != nil {
		request.Draw = sketcher.generateSketch
	}
	completion, err := e.Dialogue.Converse(ctx, job.Hosted, request)
	if err != nil {
		return prediction, fmt.Errorf("item %s: %w", item.ID, err)
	}
	if completion.Refusal != "" {
		prediction.Refusal = completion.Refusal
		return prediction, nil
	}
	prediction.Text = completion.Text
	prediction.Truncated = completion.Truncated
	prediction.Spans = sketcher.spans
	return prediction, nil
}

func decodeFirstImage(item dataset.Item) (*picture.RGB, error) {
	if len(item.Images) == 0 {
		return nil, errors.New("it has no image")
	}
	return item.Images[0].Decode()
}

// A sketchGenerator is the local model's context for one item: the hosted model's segments,
// as if the local model had written them, each followed by the sketch that it generated.
type sketchGenerator struct {
	predictor *Predictor
	mu        *sync.Mutex
	item      dataset.Item
	context   plugins.Sequence
	texts     []string
	spans     []rundir.Span
}

// generateSketch is a [synthetic.DrawFunc].
func (g *sketchGenerator) generateSketch(ctx context.Context, segment synthetic.Segment) (_ *picture.RGB, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.predictor.model
	separator := "\n"
	if len(g.spans) == 0 {
		separator = m.Backbone.ResponsePrefix
		if g.context, err = g.predictor.buildPrompt(ctx, g.item); err != nil {
			return nil, err
		}
	}
	text := segment.Text
	if m.Metadata.Source == config.TinyModel { // its vocabulary has no prose
		text = segment.TinyText
	}
	ids := m.Backbone.Tokenizer.Encode(tokenizer.Part{Text: separator + text, Plain: true})
	g.context = append(g.context, &plugins.Text{IDs: append(ids, m.Triggers[0])})
	response, err := m.GenerateGreedy(ctx, core.Request{Prompt: g.context, MaxTokens: m.Core.Targets.Tokens + 1})
	if err != nil {
		return nil, err
	}
	span := response.Spans[0]
	sketches, err := m.RenderSpans(response.Spans[:1])
	if err != nil {
		return nil, err
	}
	if sketches[0] == nil {
		return nil, fmt.Errorf("the decoder ended its sketch after %s, expected %d", units.FormatCount(span.Steps, "step"), m.Core.Targets.Tokens)
	}
	g.context = append(g.context,
		&plugins.Picture{Features: span.Latents, Grid: m.Core.Targets.Grid, Placeholder: response.Tokens[0]},
		&plugins.Text{IDs: response.Tokens[span.Steps:]})
	g.texts = append(g.texts, segment.Text)
	g.spans = append(g.spans, rundir.Span{TextOffset: len(strings.Join(g.texts, "\n")), Steps: span.Steps, Latents: span.Latents, Image: sketches[0]})
	return sketches[0], nil
}

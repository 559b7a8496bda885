package core

import (
	"errors"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/variance"
	"sketchlab/plugins"
)

// An objective is a batch's next-token loss and latent loss, as sums that the trainer weights.
type objective struct {
	batch    *batch
	textLoss nn.Labels
	// projectedLoss is the latent loss again, after the connector's projection.
	latentLoss, projectedLoss nn.External
	head                      headCall
	// targetVariance is between spans, at equal steps. A projector that collapses drives it to 0.
	targetVariance variance.Pooled
	// The hidden states that predict a token, and those that predict a target.
	tokenPredictors, latentPredictors nn.Selection
}

func newObjective(m *Model, loss plugins.Loss) *objective {
	o := &objective{batch: newBatch(m), head: headCall{part: m.Head}}
	o.projectedLoss.Compute = func(in []engine.Matrix) (float64, []engine.Matrix, error) {
		if loss == nil {
			return 0, nil, errors.New("a span has targets, but there is no latent loss")
		}
		c, err := loss.Compare(in[0], in[1])
		return c.Sum, []engine.Matrix{c.Predictions, c.Targets}, err
	}
	o.latentLoss.Compute = func(in []engine.Matrix) (float64, []engine.Matrix, error) {
		first := 0
		for _, span := range o.head.input.Spans {
			o.targetVariance.AddRows(in[1].Slice(first, first+span.Steps))
			first += span.Steps
		}
		return o.projectedLoss.Compute(in)
	}
	return o
}

func (o *objective) buildGraph(passCount int) *nn.Graph {
	m := o.batch.model
	g := nn.NewGraph()
	g.Recompute = m.Recompute
	for i := range passCount { // another rank's batch may have more passes than any here
		o.batch.selectPass(i)
	}
	v := o.batch.forward(g, passCount)
	m.Language.Loss(nn.Gather(&o.tokenPredictors, v.hidden...), &o.textLoss)
	if !v.targets.Exists() {
		return g
	}
	predicted := nn.Gather(&o.latentPredictors, v.hidden...)
	if m.Head == nil {
		nn.ExternalLoss(&o.latentLoss, predicted, v.targets)
		return g
	}
	context := nn.Gather(&o.head.context, v.images, v.targets)
	generated := nn.Call(&o.head, v.rawTargets.Cols(), m.Head.Params, predicted, context)
	nn.ExternalLoss(&o.latentLoss, m.applyNorm(generated), m.applyNorm(v.rawTargets))
	if m.Targets.Projected {
		nn.ExternalLoss(&o.projectedLoss, m.embedFeatures(generated), v.targets)
	}
	return g
}

// compilePlan returns the plan of the forward pass and, if training, of the backward pass.
func (o *objective) compilePlan(key planKey) (*nn.Plan, error) {
	g := o.buildGraph(key.passCount)
	if key.training {
		return g.Differentiate(o.batch.model.Backend)
	}
	return g.Compile(o.batch.model.Backend)
}

// countSupervised returns how many tokens and latents of the segments count in the losses.
func countSupervised(segments ...plugins.Segment) (tokenCount, latentCount int) {
	for _, segment := range segments {
		if text, ok := segment.(*plugins.Text); ok && text.Supervised {
			tokenCount += text.Len()
		} else if span, ok := segment.(*plugins.Span); ok && span.Sketch != plugins.NoSketch {
			latentCount += span.Len()
		}
	}
	return tokenCount, latentCount
}

// hasPrompt reports whether a sequence's first token needs no hidden state before it.
func hasPrompt(sequence plugins.Sequence) bool {
	for _, segment := range sequence {
		if segment.Len() > 0 {
			_, isSpan := segment.(*plugins.Span)
			tokenCount, _ := countSupervised(segment)
			return !isSpan && tokenCount == 0
		}
	}
	return false
}

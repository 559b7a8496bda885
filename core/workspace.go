package core

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// A BatchShape holds the row counts that determine a graph's workspace. Tokens includes the other two.
type BatchShape struct{ Tokens, ImageTokens, SupervisedTokens int }

// TrainingWorkspaceBytes returns the workspace of a [Trainer] for one micro-batch, without
// allocating it. reuseGradients applies to a step of one micro-batch on one rank.
func (m *Model) TrainingWorkspaceBytes(shape BatchShape, trainable []*nn.Param, reuseGradients bool) (int, error) {
	gradients, detach := nn.AttachPlaceholderGradients(trainable)
	defer detach()
	o := newObjective(m, nil)
	o.batch.setShape(shape)
	o.tokenPredictors.Take(0, 0, max(shape.SupervisedTokens, 1))
	plan, err := o.compilePlan(planKey{passCount: 1, training: len(trainable) > 0})
	if err != nil {
		return 0, err
	}
	if reuseGradients {
		plan.ReuseGradientBuffer(gradients)
	}
	return plan.WorkspaceBytes(), nil
}

// PrefillWorkspaceBytes returns the workspace of one prefill pass, without allocating it.
func (m *Model) PrefillWorkspaceBytes(shape BatchShape) (int, error) {
	r, err := newCachedRunner(m)
	if err != nil {
		return 0, err
	}
	r.batch.setShape(shape)
	return r.prefill.plan.WorkspaceBytes(), nil
}

// setShape gives an empty batch row counts but no data.
func (b *batch) setShape(shape BatchShape) {
	rowCount := max(shape.Tokens, 1)
	b.features.Rows = shape.ImageTokens
	b.tokens.Take(0, 0, max(rowCount-shape.ImageTokens, 0))
	b.addRows(fromTokens, 0, rowCount)
	b.current.sequences.OutputRows.Take(0, 0, max(shape.SupervisedTokens, 1))
	b.endSequence(nil, make([]engine.Position, rowCount))
}

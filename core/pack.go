package core

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A packer adds one training sequence to an objective.
type packer struct {
	objective  *objective
	positions  []engine.Position // of the rows from firstRow on
	firstRow   int               // the sequence's, in the current pass
	passRanges []engine.Range    // the sequence's rows in each earlier pass
}

// packSequences fills the batch and returns its pass count. rolledOut holds the inputs of self-fed spans.
func (o *objective) packSequences(sequences []plugins.Sequence, rolledOut [][]engine.Matrix) (passCount int) {
	o.batch.reset()
	o.head.context.Reset()
	o.tokenPredictors.Reset()
	o.latentPredictors.Reset()
	o.head.input.Spans = o.head.input.Spans[:0]
	o.textLoss.IDs = o.textLoss.IDs[:0]
	for i, sequence := range sequences {
		o.batch.selectPass(0)
		o.head.contextStart = o.head.context.Len()
		p := packer{objective: o, firstRow: o.batch.rowCount()}
		p.positions, _ = sequence.Positions(o.batch.model.MRoPE)
		for j, segment := range sequence {
			p.addSegment(segment, rolledOut[i][j])
		}
		p.endPass()
		passCount = max(passCount, len(p.passRanges))
	}
	return max(passCount, 1)
}

func (p *packer) addSegment(segment plugins.Segment, rolledOut engine.Matrix) {
	o := p.objective
	tokenCount, latentCount := countSupervised(segment)
	switch s := segment.(type) {
	case *plugins.Text:
		p.addPredictors(&o.tokenPredictors, tokenCount)
		o.textLoss.IDs = append(o.textLoss.IDs, s.IDs[:tokenCount]...)
	case *plugins.Picture:
		o.head.context.Take(0, o.batch.features.Rows, s.Len())
	case *plugins.Span:
		if latentCount > 0 {
			o.head.addSpan(s, len(o.batch.pooledRanges))
		}
		if s.Feed == plugins.FeedThrough {
			p.addDifferentiableSpan(s, latentCount > 0)
			return
		}
		p.addPredictors(&o.latentPredictors, latentCount)
	}
	o.batch.addSegment(segment, rolledOut)
}

// addPredictors selects the hidden state before each of the next count rows.
func (p *packer) addPredictors(predictors *nn.Selection, count int) {
	if count > 0 {
		predictors.Take(len(p.passRanges), p.objective.batch.addOutputs(count), count)
	}
}

// addDifferentiableSpan starts a pass for each step, from the last hidden state of the previous pass.
func (p *packer) addDifferentiableSpan(s *plugins.Span, hasTargets bool) {
	b := p.objective.batch
	b.addTargets(s)
	for range s.Steps {
		output := b.addOutputs(1)
		if hasTargets {
			p.objective.latentPredictors.Take(len(p.passRanges), output, 1)
		}
		p.endPass()
		b.selectPass(len(p.passRanges))
		p.firstRow = b.rowCount()
		b.addRows(fromHidden, output, 1)
	}
}

func (p *packer) endPass() {
	b := p.objective.batch
	sequences := &b.current.sequences
	rows := engine.Range{Start: p.firstRow, End: b.rowCount()}
	for pass, earlier := range p.passRanges {
		sequences.Scope.AppendPastKeys(earlier.Len())
		sequences.Keys.Take(pass, earlier.Start, earlier.Len())
	}
	sequences.Keys.Take(len(p.passRanges), rows.Start, rows.Len())
	b.endSequence(nil, p.positions[:rows.Len()])
	p.positions = p.positions[rows.Len():]
	p.passRanges = append(p.passRanges, rows)
}

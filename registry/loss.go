package registry

import (
	"context"
	"fmt"
	"sync/atomic"

	"sketchlab/engine"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// A Loss is a running [plugins.Loss]. It is safe for concurrent use.
type Loss struct {
	*instance
	probe *Probe
	// needsRowCheck is set while the independence of rows is still to be checked.
	needsRowCheck atomic.Bool
}

// StartLoss starts a loss. It runs until it is closed or ctx ends. If spec has a
// baseline, it rejects an external loss whose rows depend on each other.
func (r *Registry) StartLoss(ctx context.Context, spec Spec) (*Loss, error) {
	p, _, err := r.startInstance(ctx, plugins.KindLoss, spec)
	if err != nil {
		return nil, err
	}
	l := &Loss{instance: p}
	if p.needsProbe() {
		if err := l.runProbe(); err != nil {
			p.Close()
			return nil, err
		}
	}
	return l, nil
}

// Compare implements [plugins.Loss], for arguments of one shape.
func (l *Loss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	var total plugins.Comparison
	cols := predictions.Cols
	if err := l.runDeferredRowCheck(cols); err != nil {
		return total, err
	}
	for start, end := range wire.SplitBatch(predictions.Rows, func(int) int { return 2 * 4 * cols }) {
		c, err := l.compareChunk(predictions.Slice(start, end), targets.Slice(start, end))
		if err != nil {
			return plugins.Comparison{}, err
		}
		if start == 0 {
			total = c
			continue
		}
		total.Sum += c.Sum
		total.Predictions.Append(c.Predictions.Data)
		total.Targets.Append(c.Targets.Data)
	}
	return total, nil
}

func (l *Loss) compareChunk(predictions, targets engine.Matrix) (c plugins.Comparison, err error) {
	err = l.instance.call(newCompareRequest(predictions, targets), func(response *wire.Reply) (err error) {
		c, err = parseComparison(response, predictions, targets)
		return err
	})
	return c, err
}

func newCompareRequest(predictions, targets engine.Matrix) *wire.Request {
	call := &wire.Compare{Predictions: wire.NewMatrix(predictions), Targets: wire.NewMatrix(targets)}
	return &wire.Request{Call: &wire.Request_Compare{Compare: call}}
}

func parseComparison(response *wire.Reply, predictions, targets engine.Matrix) (c plugins.Comparison, err error) {
	w := response.GetComparison()
	c.Sum = w.GetSum()
	if c.Predictions, err = parseMatrix(w.GetPredictions(), predictions.Rows, predictions.Cols); err != nil {
		return c, fmt.Errorf("gradient of the predictions: %w", err)
	}
	if c.Targets, err = parseMatrix(w.GetTargets(), targets.Rows, targets.Cols); err != nil {
		return c, fmt.Errorf("gradient of the targets: %w", err)
	}
	// Non-finite arguments mean that the model has diverged, which the trainer reports.
	allFinite := isFinite(c.Sum) && areFinite(c.Predictions.Data, c.Targets.Data)
	if !allFinite && areFinite(predictions.Data, targets.Data) {
		return c, fmt.Errorf("the sum or a gradient is %w, although the arguments are finite", ErrNotFinite)
	}
	return c, nil
}

package registry

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"sketchlab/engine"
	"sketchlab/plugins"
	"sketchlab/registry/internal/process"
)

// The shape of the matrices with which a loss is probed.
const probeRowCount, probeColumnCount = 48, 64

var errBatchDependent = errors.New("the loss of a row depends on the other rows in its batch (as in InfoNCE, or a mean over rows) or on earlier calls, " +
	"so results would change with train.micro_batch_size and the number of ranks; return the sum of independent per-row losses")

// Probe returns a digest of the loss's results for fixed arguments, or nil if the
// loss rejects their column count or is built in. It is set for a Spec with a baseline.
func (l *Loss) Probe() *Probe { return l.probe }

// runProbe sets l.probe, and rejects a loss whose rows are not independent. If the loss
// accepts only the model's hidden size, that check is deferred to the first Compare.
func (l *Loss) runProbe() error {
	predictions, targets := newProbeArguments(probeColumnCount)
	batched, err := l.compareChunk(predictions, targets)
	if errors.Is(err, ErrChanged) || l.instance.ctx.Err() != nil {
		return err
	}
	if err != nil {
		l.instance.registry.logLine(l.instance.program, fmt.Sprintf("no probe: the loss rejects matrices of shape [%d, %d]", probeRowCount, probeColumnCount))
		l.needsRowCheck.Store(true)
		return nil
	}
	if err := l.checkRowIndependence(predictions, targets, batched); err != nil {
		return err
	}
	l.probe = new(newLossProbe(batched))
	if err := l.instance.applyProbe(*l.probe); err != nil {
		return l.instance.program.wrapError(err)
	}
	l.instance.mu.Lock()
	defer l.instance.mu.Unlock()
	l.instance.restoreState = l.verifyProbe
	return nil
}

// verifyProbe checks that a restarted process reproduces l.probe.
func (l *Loss) verifyProbe(s *process.Session) error {
	predictions, targets := newProbeArguments(probeColumnCount)
	response, err := s.Call(newCompareRequest(predictions, targets))
	if err != nil {
		return err
	}
	c, err := parseComparison(response, predictions, targets)
	if err == nil && !l.probe.Matches(newLossProbe(c)) {
		return errProbeChanged
	}
	return err
}

func newLossProbe(c plugins.Comparison) Probe {
	probe := Probe{Shape: [4]int{probeRowCount, 1, probeColumnCount, 0}}
	probe.addValues(slices.Concat(c.Predictions.Data, c.Targets.Data, []float32{float32(c.Sum / probeRowCount)}))
	return probe
}

// newProbeArguments returns fixed random matrices whose rows differ in scale.
func newProbeArguments(columnCount int) (predictions, targets engine.Matrix) {
	random := rand.New(rand.NewPCG(2, 2))
	predictions, targets = engine.NewMatrix(probeRowCount, columnCount), engine.NewMatrix(probeRowCount, columnCount)
	for i := range predictions.Data {
		scale := float32(1+i/columnCount%4) / 2
		predictions.Data[i] = scale * (2*random.Float32() - 1)
		targets.Data[i] = scale * (2*random.Float32() - 1)
	}
	return predictions, targets
}

// runDeferredRowCheck checks row independence with the model's hidden size, if runProbe could not.
func (l *Loss) runDeferredRowCheck(columnCount int) error {
	if !l.needsRowCheck.Load() {
		return nil
	}
	predictions, targets := newProbeArguments(columnCount)
	batched, err := l.compareChunk(predictions, targets)
	if err == nil {
		err = l.checkRowIndependence(predictions, targets, batched)
	}
	l.needsRowCheck.Store(err != nil)
	return err
}

// checkRowIndependence verifies that batched, the result for all rows in one call,
// equals the results of one call for each row.
func (l *Loss) checkRowIndependence(predictions, targets engine.Matrix, batched plugins.Comparison) error {
	const tolerance = 1e-3 // as in the conformance check "batch equals single"
	var sum, magnitude, distance, norm float64
	for i := range predictions.Rows {
		single, err := l.compareChunk(predictions.Slice(i, i+1), targets.Slice(i, i+1))
		if err != nil {
			return fmt.Errorf("%w; the loss accepts a batch of %d rows but not a single row, and a loss must be independent of the batch", err, predictions.Rows)
		}
		sum += single.Sum
		magnitude += math.Abs(single.Sum)
		expected := slices.Concat(batched.Predictions.Row(i), batched.Targets.Row(i))
		for j, gradient := range slices.Concat(single.Predictions.Data, single.Targets.Data) {
			distance = math.Hypot(distance, float64(gradient-expected[j]))
			norm = math.Hypot(norm, float64(expected[j]))
		}
	}
	if math.Abs(sum-batched.Sum) > tolerance*magnitude || distance > tolerance*norm {
		return l.instance.program.wrapError(fmt.Errorf("%w (%d test rows give %.6g in one call and %.6g one by one, and their gradients differ by %.1f%%)",
			errBatchDependent, predictions.Rows, batched.Sum, sum, 100*distance/norm))
	}
	return nil
}

package conformance

import (
	"fmt"
	"math"
	"slices"

	"sketchlab/registry"
)

type lossTester struct{ client *registry.Loss }

func (l lossTester) collectOutputs(batched bool) (outputs []output, err error) {
	const rows, cols = 6, 16
	predictions, targets := newRandomMatrix(1, rows, cols), newRandomMatrix(2, rows, cols)
	copy(predictions.Row(0), targets.Row(0))
	clear(targets.Row(1))
	batchSize := 1
	if batched {
		batchSize = rows
	}
	sum := 0.0
	for start := 0; start < rows; start += batchSize {
		c, err := l.client.Compare(predictions.Slice(start, start+batchSize), targets.Slice(start, start+batchSize))
		if err != nil {
			return nil, err
		}
		sum += c.Sum
		// Row 0 is skipped: at a minimum of the loss, the gradient is only rounding error.
		for i := range batchSize {
			if row := start + i; row > 0 {
				gradients := slices.Concat(c.Predictions.Row(i), c.Targets.Row(i))
				outputs = append(outputs, output{description: fmt.Sprintf("the gradients of row %d", row), values: gradients})
			}
		}
	}
	return append(outputs, output{description: "the sum over the rows", values: []float32{float32(sum)}}), nil
}

func (l lossTester) listChecks() []check {
	predictions, targets := newRandomMatrix(1, 128, 1024), newRandomMatrix(2, 128, 1024)
	return []check{{"gradients", l.checkGradients}, newThroughputCheck("rows of 1024", func() (int, error) {
		_, err := l.client.Compare(predictions, targets)
		return predictions.Rows, err
	})}
}

func (l lossTester) checkGradients() (string, error) {
	predictions, targets := newRandomMatrix(3, 4, 8), newRandomMatrix(4, 4, 8)
	c, err := l.client.Compare(predictions, targets)
	if err != nil {
		return "", err
	}
	sum := func() (value, rounding float64, err error) {
		c, err := l.client.Compare(predictions, targets)
		return c.Sum, roundingTolerance * math.Abs(c.Sum), err
	}
	for i := range predictions.Rows {
		if err := checkGradient(fmt.Sprintf("row %d of the predictions", i), predictions.Row(i), c.Predictions.Row(i), sum); err != nil {
			return "", err
		}
		if err := checkGradient(fmt.Sprintf("row %d of the targets", i), targets.Row(i), c.Targets.Row(i), sum); err != nil {
			return "", err
		}
	}
	return "", nil
}

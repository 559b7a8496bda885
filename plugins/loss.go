package plugins

import "sketchlab/engine"

// A Loss compares predicted latents with their targets, row by row.
type Loss interface {
	// Compare returns the sum of the rows' losses and its gradient for both
	// arguments. The host divides by the number of rows in the optimizer step.
	// A row's loss must not depend on the other rows, which the host checks.
	Compare(predictions, targets engine.Matrix) (Comparison, error)
}

// A Comparison is a summed loss and its gradients, shaped like the arguments.
type Comparison struct {
	Sum                  float64
	Predictions, Targets engine.Matrix
}

// NewComparison returns zeros for arguments of the given shape.
func NewComparison(rows, cols int) Comparison {
	return Comparison{Predictions: engine.NewMatrix(rows, cols), Targets: engine.NewMatrix(rows, cols)}
}

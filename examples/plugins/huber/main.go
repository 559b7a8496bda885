// Huber is a loss plugin: squared error near the target and absolute error far
// from it, so that outliers do not dominate the gradient.
package main

import (
	"fmt"
	"math"

	"sketchlab/engine"
	"sketchlab/plugins"
)

type huber struct{ delta float64 }

// Compare averages over the hidden dimension, as PyTorch's huber_loss does. With d = p - t,
// an element's loss is d²/2 within ±δ, and δ(|d| - δ/2) beyond.
func (h huber) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	columnCount := float64(predictions.Cols)
	for i, p := range predictions.Data {
		d := float64(p) - float64(targets.Data[i])
		gradient := min(max(d, -h.delta), h.delta)
		c.Sum += gradient * (d - gradient/2) / columnCount
		c.Predictions.Data[i], c.Targets.Data[i] = float32(gradient/columnCount), float32(-gradient/columnCount)
	}
	return c, nil
}

var plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindLoss, Name: "huber", Version: "1", Help: "squared error up to delta, and absolute error beyond",
		Options: []plugins.Option{{Name: "delta", Default: 1.0, Help: "the error at which the loss turns linear"}},
	},
	New: func(o plugins.Options) (any, error) {
		delta := o.Float("delta")
		if delta <= 0 || math.IsNaN(delta) {
			return nil, &plugins.OptionError{Option: "delta", Problem: fmt.Sprintf("must be above 0, not %g", delta)}
		}
		return huber{delta}, nil
	},
}

func main() { plugins.Serve(plugin) }

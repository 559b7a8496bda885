// Package l1 is the mean absolute error.
package l1

import (
	"math"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// Plugin is the loss l1.
var Plugin = plugins.Plugin{
	Info:   plugins.Info{Kind: plugins.KindLoss, Name: "l1", Version: "1", Help: "absolute error, averaged over the hidden dimension"},
	New:    func(plugins.Options) (any, error) { return loss{}, nil },
	Serial: true,
}

type loss struct{}

// Compare gives each row the loss mean(|p - t|). Its gradient where p = t is 0.
func (loss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	columnCount := float64(predictions.Cols)
	for i, p := range predictions.Data {
		if d := float64(p - targets.Data[i]); d != 0 {
			c.Sum += math.Abs(d)
			gradient := float32(math.Copysign(1/columnCount, d))
			c.Predictions.Data[i], c.Targets.Data[i] = gradient, -gradient
		}
	}
	c.Sum /= columnCount
	return c, nil
}

// Package mse is the mean squared error, SkiLa's latent loss.
package mse

import (
	"sketchlab/engine"
	"sketchlab/plugins"
)

// Plugin is the loss mse.
var Plugin = plugins.Plugin{
	Info:   plugins.Info{Kind: plugins.KindLoss, Name: "mse", Version: "1", Help: "squared error, averaged over the hidden dimension"},
	New:    func(plugins.Options) (any, error) { return loss{}, nil },
	Serial: true,
}

type loss struct{}

// Compare gives each row the loss mean((p - t)²).
func (loss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	scale := 2 / float32(predictions.Cols)
	for i, p := range predictions.Data {
		d := p - targets.Data[i]
		c.Sum += float64(d) * float64(d)
		c.Predictions.Data[i], c.Targets.Data[i] = scale*d, -scale*d
	}
	c.Sum /= float64(predictions.Cols)
	return c, nil
}

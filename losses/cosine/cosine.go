// Package cosine is the cosine distance, which compares directions only.
package cosine

import (
	"math"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// Plugin is the loss cosine.
var Plugin = plugins.Plugin{
	Info:   plugins.Info{Kind: plugins.KindLoss, Name: "cosine", Version: "1", Help: "one minus the cosine similarity"},
	New:    func(plugins.Options) (any, error) { return loss{}, nil },
	Serial: true,
}

// epsilon is the lower bound of a norm, as in torch's cosine_similarity.
const epsilon = 1e-8

type loss struct{}

// Compare gives each row the loss 1 - cos, where cos = p·t / (|p| |t|).
func (loss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	for i := range predictions.Rows {
		p, t := predictions.Row(i), targets.Row(i)
		pp, tt := max(dot(p, p), epsilon*epsilon), max(dot(t, t), epsilon*epsilon)
		scale := 1 / math.Sqrt(pp*tt)
		cos := dot(p, t) * scale
		c.Sum += 1 - cos
		// d(1 - cos)/dp = p cos/|p|² - t/(|p| |t|), and likewise for t.
		setLinearCombination(c.Predictions.Row(i), cos/pp, p, -scale, t)
		setLinearCombination(c.Targets.Row(i), cos/tt, t, -scale, p)
	}
	return c, nil
}

func dot(x, y []float32) (sum float64) {
	for i := range x {
		sum += float64(x[i]) * float64(y[i])
	}
	return sum
}

// setLinearCombination sets out to a·x + b·y.
func setLinearCombination(out []float32, a float64, x []float32, b float64, y []float32) {
	for i := range out {
		out[i] = float32(a*float64(x[i]) + b*float64(y[i]))
	}
}

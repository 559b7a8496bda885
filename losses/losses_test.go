package losses

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sketchlab/engine"
	"sketchlab/losses/cosine"
	"sketchlab/losses/l1"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
)

func computeLoss(t *testing.T, p plugins.Plugin, predictions, targets engine.Matrix) plugins.Comparison {
	t.Helper()
	loss, err := p.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	c, err := loss.(plugins.Loss).Compare(predictions, targets)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func newTwoColumnMatrix(data ...float32) engine.Matrix {
	return engine.Matrix{Rows: len(data) / 2, Cols: 2, Data: data}
}

func TestValues(t *testing.T) {
	// The rows are: an ordinary one, an exact prediction, and a zero prediction.
	predictions, targets := newTwoColumnMatrix(3, 4, 1, 0, 0, 0), newTwoColumnMatrix(4, 3, 1, 0, 0, 2)
	for _, test := range []struct {
		plugin   plugins.Plugin
		expected plugins.Comparison
	}{
		{mse.Plugin, plugins.Comparison{Sum: 3, Predictions: newTwoColumnMatrix(-1, 1, 0, 0, 0, -2), Targets: newTwoColumnMatrix(1, -1, 0, 0, 0, 2)}},
		{l1.Plugin, plugins.Comparison{Sum: 2, Predictions: newTwoColumnMatrix(-.5, .5, 0, 0, 0, -.5), Targets: newTwoColumnMatrix(.5, -.5, 0, 0, 0, .5)}},
		{cosine.Plugin, plugins.Comparison{Sum: 1.04, Predictions: newTwoColumnMatrix(-.0448, .0336, 0, 0, 0, -1e8), Targets: newTwoColumnMatrix(.0336, -.0448, 0, 0, 0, 0)}},
	} {
		got := computeLoss(t, test.plugin, predictions, targets)
		if diff := cmp.Diff(test.expected, got, cmpopts.EquateApprox(1e-6, 0)); diff != "" {
			t.Errorf("%s (-expected +got):\n%s", test.plugin.Name, diff)
		}
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const h = 1.0 / 1024
	random := rand.New(rand.NewPCG(1, 2))
	predictions, targets := engine.NewMatrix(3, 7), engine.NewMatrix(3, 7)
	for i := range predictions.Data {
		// Multiples of h are exact in float32, and these avoid p = t, where l1 is not differentiable.
		predictions.Data[i] = float32(random.IntN(512)-256) * 8 * h
		targets.Data[i] = float32(random.IntN(512)-256)*8*h + 4*h
	}
	for _, p := range []plugins.Plugin{mse.Plugin, l1.Plugin, cosine.Plugin} {
		c := computeLoss(t, p, predictions, targets)
		for _, operand := range [][2]engine.Matrix{{predictions, c.Predictions}, {targets, c.Targets}} {
			argument, gradient := operand[0].Data, operand[1].Data
			for i, x := range argument {
				argument[i] = x + h
				above := computeLoss(t, p, predictions, targets).Sum
				argument[i] = x - h
				below := computeLoss(t, p, predictions, targets).Sum
				argument[i] = x
				if expected := (above - below) / (2 * h); math.Abs(expected-float64(gradient[i])) > 1e-6 {
					t.Errorf("%s: gradient %d is %g, expected %g", p.Name, i, gradient[i], expected)
				}
			}
		}
	}
}

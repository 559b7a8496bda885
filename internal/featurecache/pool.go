package featurecache

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// A TooFewFeaturesError reports that the pooled length, Tokens, exceeds an image's feature
// count.
type TooFewFeaturesError struct{ Features, Tokens int }

func (e *TooFewFeaturesError) Error() string {
	return fmt.Sprintf("cannot pool the encoder's %d features to %d tokens", e.Features, e.Tokens)
}

// poolFeatures averages M tokens into k rows. Row j covers tokens ⌊jM/k⌋ up to
// ⌊(j+1)M/k⌋, so the ranges differ by at most one token and none is dropped. A
// single row is the encoder's summary, where it has one.
func poolFeatures(f plugins.Features, k int) (plugins.Features, error) {
	m := f.Tokens.Rows
	switch {
	case k == Unpooled:
		return plugins.Features{Tokens: f.Tokens, Grid: f.Grid}, nil
	case k > m:
		return plugins.Features{}, &TooFewFeaturesError{Features: m, Tokens: k}
	case k == 1 && len(f.Summary) > 0:
		return plugins.Features{Tokens: engine.Matrix{Rows: 1, Cols: len(f.Summary), Data: f.Summary}}, nil
	}
	pooled := engine.NewMatrix(k, f.Tokens.Cols)
	for j := range k {
		start, end := j*m/k, (j+1)*m/k
		mean := pooled.Row(j)
		for i := start; i < end; i++ {
			for c, x := range f.Tokens.Row(i) {
				mean[c] += x
			}
		}
		for c := range mean {
			mean[c] /= float32(end - start)
		}
	}
	return plugins.Features{Tokens: pooled}, nil
}

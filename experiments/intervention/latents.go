package intervention

import (
	"slices"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/experiments/internal/moments"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

func hasLatents(p rundir.Prediction) bool {
	return slices.ContainsFunc(p.Spans, func(s rundir.Span) bool { return s.Steps > 0 })
}

// selectWithLatents selects the items whose baseline response has a latent, since the two
// decodings are equal up to the first one.
func selectWithLatents(baseline []rundir.Prediction) Selector {
	return func(index int, _ dataset.Item) bool { return hasLatents(baseline[index]) }
}

// readSpans returns the latents of each non-empty span of a baseline prediction.
func (in Inputs) readSpans(index int) ([]engine.Matrix, error) {
	var spans []engine.Matrix
	for _, span := range in.Baseline[index].Spans {
		latents, err := in.ReadLatents(span)
		if err != nil {
			return nil, err
		}
		if latents.Rows > 0 {
			spans = append(spans, latents)
		}
	}
	return spans, nil
}

// computeMoments returns the statistics [step, latent size] over all baseline spans.
func (in Inputs) computeMoments() (means, deviations engine.Matrix, err error) {
	var accumulator moments.Accumulator
	for index := range in.Baseline {
		spans, err := in.readSpans(index)
		if err != nil {
			return means, deviations, err
		}
		for _, span := range spans {
			accumulator.Add(span)
		}
	}
	return accumulator.Mean(), accumulator.StdDev(), nil
}

// replaceLatents feeds the rows of spans as the request's latents. If the response has more
// spans or steps than those, the last one repeats.
func replaceLatents(request *core.Request, spans ...engine.Matrix) {
	request.ReplaceLatent = func(span, step int, _ []float32) []float32 {
		return getClampedRow(spans[min(span, len(spans)-1)], step)
	}
}

func getClampedRow(m engine.Matrix, row int) []float32 { return m.Row(min(row, m.Rows-1)) }

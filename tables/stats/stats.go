// Package stats estimates scores and paired differences, with 95% confidence intervals that
// cover the variation over both items and seeds. docs/tables.md gives the formulas.
package stats

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Alpha is the significance level of intervals and tests.
const Alpha = 0.05

// An Estimate is a value with its 95% interval.
type Estimate struct {
	Value, Low, High float64
}

// An Observation is the value of a metric with one seed.
type Observation struct {
	Seed      uint64
	Value     float64   // from 0 to Max
	Max       float64   // the upper bound of the metric's scale
	Influence []float64 // one term for each independent cluster of items
}

// A Sample holds at least one observation of a metric, all on the same items, by ascending seed.
type Sample []Observation

// ClusterCount returns the number of independent clusters of items.
func (s Sample) ClusterCount() int { return len(s[0].Influence) }

// Estimate returns the mean over seeds with a Wilson interval at the effective sample
// size, which stays within the scale and has a positive width at its bounds.
func (s Sample) Estimate() Estimate {
	value, influence, overSeeds := s.averageSeeds()
	scale := s[0].Max
	p := min(max(value/scale, 0), 1)
	variance := varianceComponents{computeItemVariance(influence), s.ClusterCount(), []seedVariance{overSeeds}}
	margin := variance.computeMargin(Alpha) / scale
	k := margin * margin / (p * (1 - p)) // z²/n in Wilson's formula
	if margin < 1e-12 || p == 0 || p == 1 {
		// The variance over items is 0, so count each cluster as one trial.
		z := distuv.UnitNormal.Quantile(Alpha / 2)
		k = z * z / float64(max(s.ClusterCount(), 1))
	}
	center, radius := p+k/2, math.Sqrt(k*p*(1-p)+k*k/4)
	return Estimate{
		Value: value,
		Low:   min(value, scale*max((center-radius)/(1+k), 0)),
		High:  max(value, scale*min((center+radius)/(1+k), 1)),
	}
}

// averageSeeds returns the means over seeds of the value and of the influence terms, and
// the variance of the former.
func (s Sample) averageSeeds() (value float64, influence []float64, overSeeds seedVariance) {
	n := float64(len(s))
	values := make([]float64, len(s))
	influence = make([]float64, s.ClusterCount())
	for i, observation := range s {
		values[i] = observation.Value
		floats.AddScaled(influence, 1/n, observation.Influence)
	}
	if len(values) == 1 {
		return values[0], influence, seedVariance{}
	}
	var interaction float64
	residual := make([]float64, len(influence))
	for _, observation := range s {
		interaction += computeItemVariance(floats.SubTo(residual, observation.Influence, influence)) / (n - 1)
	}
	value, variance := stat.MeanVariance(values, nil)
	return value, influence, seedVariance{total: variance / n, interaction: interaction / n, seedCount: len(s)}
}

// varianceComponents is the variance of an estimate, by source.
type varianceComponents struct {
	overItems    float64
	clusterCount int
	overSeeds    []seedVariance // one for each independent set of seeds
}

// A seedVariance is the variance of a mean over seeds, on fixed items.
type seedVariance struct {
	total float64
	// interaction is the seed × item part of total, which the variance over items includes too.
	interaction float64
	seedCount   int
}

// computeMargin returns the half-width of an interval at the significance level alpha.
// Each source is scaled by its own t quantile (Banerjee's rule), because pooling the
// degrees of freedom undercovers with two or three seeds.
func (v varianceComponents) computeMargin(alpha float64) float64 {
	tSquared := func(n int) float64 {
		t := distuv.StudentsT{Sigma: 1, Nu: float64(max(n-1, 1))}.Quantile(alpha / 2)
		return t * t
	}
	itemFactor := tSquared(v.clusterCount)
	sum := itemFactor * v.overItems
	for _, seeds := range v.overSeeds {
		if seeds.total > 0 {
			sum += max(tSquared(seeds.seedCount)*seeds.total-itemFactor*seeds.interaction, 0)
		}
	}
	return math.Sqrt(sum)
}

// computeItemVariance returns the variance, over samples of items, of a value with these influence terms.
func computeItemVariance(influence []float64) float64 {
	clusters := float64(len(influence))
	return floats.Dot(influence, influence) * clusters / max(clusters-1, 1)
}

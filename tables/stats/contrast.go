package stats

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A Contrast is the difference of two samples on the same items.
type Contrast struct {
	value, scale float64
	variance     varianceComponents
}

// NewContrast returns a − b, paired by item, and also by seed if both have the same seeds.
func NewContrast(a, b Sample) Contrast {
	valueA, influence, overSeedsA := a.averageSeeds()
	valueB, influenceB, overSeedsB := b.averageSeeds()
	floats.Sub(influence, influenceB)
	scale := a[0].Max
	variance := varianceComponents{computeItemVariance(influence), a.ClusterCount(), []seedVariance{overSeedsA, overSeedsB}}
	// Each seed gets two discordant pseudo-clusters, one in each direction (Bonett and
	// Price). They preserve the coverage when few items differ, or none.
	variance.overItems += 2 * math.Pow(scale/float64(max(a.ClusterCount(), 1)), 2) / float64(min(len(a), len(b)))
	if slices.EqualFunc(a, b, func(x, y Observation) bool { return x.Seed == y.Seed }) {
		_, _, paired := subtractBySeed(a, b).averageSeeds()
		variance.overSeeds = []seedVariance{paired}
	}
	return Contrast{valueA - valueB, scale, variance}
}

// subtractBySeed returns a − b for two samples with the same seeds.
func subtractBySeed(a, b Sample) Sample {
	difference := make(Sample, len(a))
	for i := range a {
		difference[i].Value = a[i].Value - b[i].Value
		difference[i].Influence = floats.SubTo(make([]float64, a.ClusterCount()), a[i].Influence, b[i].Influence)
	}
	return difference
}

// Estimate returns the difference with its interval, clipped to the scale.
func (c Contrast) Estimate() Estimate {
	margin := c.variance.computeMargin(Alpha)
	return Estimate{c.value, max(c.value-margin, -c.scale), min(c.value+margin, c.scale)}
}

// PValue returns the two-sided p-value: the significance level at which the interval
// reaches zero. It is found by bisection on its logarithm, down to 1e-12.
func (c Contrast) PValue() float64 {
	low, high := math.Log(1e-12), 0.0
	for range 24 {
		if middle := (low + high) / 2; c.variance.computeMargin(math.Exp(middle)) > math.Abs(c.value) {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Exp(high)
}

// ApplyHolm corrects the p-values of a family of tests in place, so that the family-wise
// error rate is at most the level that they are compared with.
func ApplyHolm(family []*float64) {
	family = slices.SortedFunc(slices.Values(family), func(a, b *float64) int { return cmp.Compare(*a, *b) })
	var floor float64
	for rank, p := range family {
		floor = max(floor, min(float64(len(family)-rank)**p, 1))
		*p = floor
	}
}

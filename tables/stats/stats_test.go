package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// newBinaryScores returns n scores, which are 1 at the indices [start, end) and otherwise 0.
func newBinaryScores(n, start, end int) []float64 {
	return slices.Concat(make([]float64, start), slices.Repeat([]float64{1}, end-start), make([]float64, n-end))
}

// newSample returns a sample with the seeds 1, 2, …, given each seed's cluster means from 0 to 1.
func newSample(scoresBySeed ...[]float64) Sample {
	var sample Sample
	for i, scores := range scoresBySeed {
		mean := stat.Mean(scores, nil)
		influence := make([]float64, len(scores))
		for j, score := range scores {
			influence[j] = 100 * (score - mean) / float64(len(scores))
		}
		sample = append(sample, Observation{Seed: uint64(i + 1), Value: 100 * mean, Max: 100, Influence: influence})
	}
	return sample
}

func TestEstimateMatchesWilsonInterval(t *testing.T) {
	// Wilson's intervals; away from the ends, z² is t²·n/(n−1).
	tests := []struct {
		name      string
		sample    Sample
		low, high float64
	}{
		{"none correct", newSample(newBinaryScores(20, 0, 0)), 0, 16.113},
		{"all correct", newSample(newBinaryScores(20, 0, 20)), 83.887, 100},
		{"all correct with every seed", newSample(newBinaryScores(20, 0, 20), newBinaryScores(20, 0, 20)), 83.887, 100},
		{"half correct", newSample(newBinaryScores(100, 0, 50)), 40.221, 59.779},
		{"equal seeds add nothing", newSample(newBinaryScores(100, 0, 50), newBinaryScores(100, 0, 50)), 40.221, 59.779},
		{"one item", newSample(newBinaryScores(1, 0, 1)), 20.655, 100},
	}
	for _, test := range tests {
		actual := test.sample.Estimate()
		if math.Abs(actual.Low-test.low) > 0.002 || math.Abs(actual.High-test.high) > 0.002 {
			t.Errorf("%s: got [%.3f, %.3f], expected [%.3f, %.3f]", test.name, actual.Low, actual.High, test.low, test.high)
		}
	}
}

func TestSeedsWidenTheInterval(t *testing.T) {
	// With many items the seeds' t interval dominates: 50 ± 4.303·2/√3.
	const n = 100_000
	actual := newSample(newBinaryScores(n, 0, 48_000), newBinaryScores(n, 0, 50_000), newBinaryScores(n, 0, 52_000)).Estimate()
	if half := (actual.High - actual.Low) / 2; actual.Value != 50 || math.Abs(half-4.968) > 0.03 {
		t.Errorf("got %+v, expected 50 ± 4.97", actual)
	}
}

func TestContrastAgreesWithMcNemar(t *testing.T) {
	for _, test := range []struct {
		gained, lost int
		exact        float64
	}{{0, 0, 1}, {5, 0, 0.0625}, {6, 0, 0.03125}, {20, 10, 0.0987}, {25, 10, 0.0167}} {
		a, b := newBinaryScores(500, test.lost, 200+test.gained), newBinaryScores(500, 0, 200)
		difference := NewContrast(newSample(a), newSample(b))
		actual := difference.Estimate()
		p := difference.PValue()
		if expected := float64(test.gained-test.lost) / 5; math.Abs(actual.Value-expected) > 1e-9 || math.Abs(p-test.exact) > test.exact/4 {
			t.Errorf("%+v: got %v with p = %.4f", test, actual.Value, p)
		}
		if actual.Low == actual.High || (actual.Low > 0) != (p < Alpha) {
			t.Errorf("%+v: %+v does not agree with p = %.4f", test, actual, p)
		}
	}
}

func TestApplyHolmCorrectsPValues(t *testing.T) {
	p := []float64{0.04, 0.01, 0.03, 0.005, 0.6}
	ApplyHolm([]*float64{&p[0], &p[1], &p[2], &p[3], &p[4]})
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }
	if expected := []float64{0.09, 0.04, 0.09, 0.025, 0.6}; !slices.EqualFunc(p, expected, near) {
		t.Errorf("got %v, expected %v", p, expected)
	}
}

// A simulation generates experiments from a probit model. A response is correct if intercept +
// seed effect + cluster effect + noise > 0, where all but the intercept are normal with mean 0.
type simulation struct {
	seeds, clusters, clusterSize int
	intercept, seedDeviation     float64
}

func (s simulation) expectedScore() float64 {
	return 100 * distuv.UnitNormal.CDF(s.intercept/math.Sqrt(2+s.seedDeviation*s.seedDeviation))
}

func (s simulation) sampleClusterEffects(random *rand.Rand) []float64 {
	effects := make([]float64, s.clusters)
	for i := range effects {
		effects[i] = random.NormFloat64()
	}
	return effects
}

func (s simulation) sampleRun(random *rand.Rand, effects []float64) Sample {
	scores := make([][]float64, s.seeds)
	for seed := range scores {
		intercept := s.intercept + s.seedDeviation*random.NormFloat64()
		scores[seed] = make([]float64, s.clusters)
		for i := range s.clusters * s.clusterSize {
			if intercept+effects[i/s.clusterSize]+random.NormFloat64() > 0 {
				scores[seed][i/s.clusterSize] += 1 / float64(s.clusterSize)
			}
		}
	}
	return newSample(scores...)
}

// TestCoverage prints the table in docs/tables.md with -v.
func TestCoverage(t *testing.T) {
	const trials = 1000 // a rate of 95% has a standard error of 0.7
	for _, scenario := range []struct {
		name       string
		simulation simulation
	}{
		{"seeds alike", simulation{clusters: 200, clusterSize: 1, intercept: 0.5}},
		{"seeds differ by 3 points", simulation{clusters: 200, clusterSize: 1, intercept: 0.5, seedDeviation: 0.12}},
		{"seeds differ by 9 points", simulation{clusters: 200, clusterSize: 1, intercept: 0.5, seedDeviation: 0.35}},
		{"clusters of 4", simulation{clusters: 50, clusterSize: 4, intercept: 0.5}},
		{"near 100%", simulation{clusters: 100, clusterSize: 1, intercept: 2.7}},
	} {
		for _, seeds := range []int{1, 2, 3, 5} {
			if seeds == 1 && scenario.simulation.seedDeviation > 0 {
				continue // one seed cannot estimate the variance between seeds
			}
			t.Run(fmt.Sprintf("%s, %d seeds", scenario.name, seeds), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, uint64(seeds)))
				a, b := scenario.simulation, scenario.simulation
				a.seeds, b.seeds = seeds, seeds
				b.intercept -= 0.2
				var scores, paired, unpaired float64
				cover := func(e Estimate, truth float64) float64 {
					if e.Low <= truth && truth <= e.High {
						return 100.0 / trials
					}
					return 0
				}
				for range trials {
					effects := a.sampleClusterEffects(random)
					one, other := a.sampleRun(random, effects), b.sampleRun(random, effects)
					scores += cover(one.Estimate(), a.expectedScore())
					paired += cover(NewContrast(one, other).Estimate(), a.expectedScore()-b.expectedScore())
					other[0].Seed = 0
					unpaired += cover(NewContrast(one, other).Estimate(), a.expectedScore()-b.expectedScore())
				}
				t.Logf("scores %.1f, differences %.1f, with other seeds %.1f", scores, paired, unpaired)
				if min(scores, paired, unpaired) < 93 || (seeds == 1 || seeds == 5) && scores > 98.5 {
					t.Error("the intervals do not cover at their stated rate")
				}
			})
		}
	}
}

func TestFamilyWiseErrorIsControlled(t *testing.T) {
	const trials, comparisons = 300, 6
	for _, s := range []simulation{
		{seeds: 1, clusters: 200, clusterSize: 1, intercept: 0.5},
		{seeds: 3, clusters: 200, clusterSize: 1, intercept: 0.5, seedDeviation: 0.12},
	} {
		random := rand.New(rand.NewPCG(2, uint64(s.seeds)))
		var before, after float64
		for range trials {
			effects := s.sampleClusterEffects(random)
			baseline := s.sampleRun(random, effects)
			family := make([]*float64, comparisons)
			for i := range family {
				family[i] = new(NewContrast(s.sampleRun(random, effects), baseline).PValue())
			}
			countFalsePositive := func() float64 {
				if slices.ContainsFunc(family, func(p *float64) bool { return *p < Alpha }) {
					return 100.0 / trials
				}
				return 0
			}
			before += countFalsePositive()
			ApplyHolm(family)
			after += countFalsePositive()
		}
		t.Logf("%d seeds: a false positive in %.1f%% of tables, and %.1f%% uncorrected", s.seeds, after, before)
		if after > 7.5 || before < 2*after { // 5% and two standard errors
			t.Error("the correction does not control the error rate")
		}
	}
}

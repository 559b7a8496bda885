package sampling

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestSampleMatchesExpectedFrequencies(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p)))
	}
	for config, expected := range map[Config][]float32{
		{}:                                    {0, 1, 0, 0},
		{Temperature: 1}:                      {0.1, 0.4, 0.2, 0.3},
		{Temperature: 0.5}:                    {1. / 30, 16. / 30, 4. / 30, 9. / 30},
		{Temperature: 1, TopK: 3}:             {0, 4. / 9, 2. / 9, 3. / 9},
		{Temperature: 1, TopP: 0.75}:          {0, 4. / 9, 2. / 9, 3. / 9},
		{Temperature: 1, TopK: 3, TopP: 0.75}: {0, 4. / 7, 0, 3. / 7},
	} {
		got := make([]float32, 4)
		for i := range 1000 {
			got[config.Sample(logits, (float64(i)+0.5)/1000)] += 1e-3
		}
		if !cmp.Equal(got, expected, cmpopts.EquateApprox(0, 1.5e-3)) {
			t.Errorf("%+v: got frequencies %v, expected %v", config, got, expected)
		}
	}
}

// sampleBySorting is the reference for Sample, for configs that truncate the vocabulary.
func sampleBySorting(s Config, logits []float32, uniform float64) int32 {
	var ids []int32
	for id := range logits {
		ids = append(ids, int32(id))
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return int(math.Ceil(float64(logits[b] - logits[a]))) })
	if s.TopK > 0 {
		ids = ids[:min(s.TopK, len(ids))]
	}
	var sums []float64
	sum := 0.0
	for _, id := range ids {
		sum += math.Exp(float64(logits[id]-logits[ids[0]]) / s.Temperature)
		sums = append(sums, sum)
	}
	last, _ := slices.BinarySearch(sums, s.TopP*sum)
	chosen, _ := slices.BinarySearch(sums, uniform*sums[last])
	return ids[chosen]
}

func TestSampleMatchesFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		logits, stddev := make([]float32, 1+random.IntN(500)), 8*random.Float64()
		for i := range logits {
			logits[i] = float32(math.Round(stddev * random.NormFloat64())) // integers, so that many tie
		}
		s := Config{Temperature: 0.1 + 3*random.Float64(), TopP: random.Float64(), TopK: random.IntN(2) * random.IntN(600)}
		if s.TopK > 0 && random.IntN(2) == 0 {
			s.TopP = 1
		}
		uniform := random.Float64()
		if got, expected := s.Sample(logits, uniform), sampleBySorting(s, logits, uniform); got != expected {
			t.Fatalf("%+v: got token %d for uniform=%g, expected %d, among %v", s, got, uniform, expected, logits)
		}
	}
}

// The caller reports a model that has diverged, after sampling.
func TestSampleHandlesNonFiniteLogits(t *testing.T) {
	for _, nonFinite := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for _, s := range []Config{{Temperature: 1}, {Temperature: 1, TopK: 1}, {Temperature: 1, TopP: 0.5}} {
			if got := s.Sample(slices.Repeat([]float32{float32(nonFinite)}, 4), 0.5); got != 0 {
				t.Errorf("%+v: got token %d among logits of %g, expected the first", s, got, nonFinite)
			}
		}
	}
}

// The logits are as many as Qwen's, and spread so that a few hundred hold most of the mass.
func BenchmarkSample(b *testing.B) {
	random, logits := rand.New(rand.NewPCG(1, 1)), make([]float32, 151_936)
	for i := range logits {
		logits[i] = 4 * float32(random.NormFloat64())
	}
	for _, s := range []Config{{Temperature: 1}, {Temperature: 1, TopK: 50}, {Temperature: 1, TopP: 0.9}, {Temperature: 4, TopP: 0.9}} {
		b.Run(fmt.Sprintf("%+v", s), func(b *testing.B) {
			for b.Loop() {
				s.Sample(logits, random.Float64())
			}
		})
	}
}

package tables

import (
	"cmp"
	"fmt"
	"slices"

	"sketchlab/tables/stats"
)

// A Score is one metric of one row on one eval, over all the row's seeds.
type Score struct {
	Variant, Group string
	Eval, Metric   string
	Intervention   string
	stats.Estimate
	Max        float64
	N, Seeds   int
	OneSeed    bool // the interval leaves out the variation between seeds
	Primary    bool
	Shown      bool // a table has a column for it
	Published  bool // there is only a value, and it was not measured here
	Chosen     bool // the row is the best point of its sweep on validation data
	Stale      bool // the experiment has changed since, so the score is compared with no other row
	InTraining int  // the most items of any seed that also occur in its training data
	// Delta is the difference from the baseline or, under an intervention, from
	// the same row without it on the same items.
	Delta *Difference
	// These are sums over seeds.
	ResponseCount, Unparsed, Truncated int
	Latents                            *LatentStats
	Changed                            *int // the items that the intervention changes; nil if that is unknown

	headline      bool
	items, scorer string
	inputs        map[Input]string
	sample        stats.Sample
	reference     stats.Sample // under an intervention: the same seeds and items without it
}

// A Difference is a paired comparison of two scores.
type Difference struct {
	stats.Estimate
	// P is corrected for the number of differences in its table. It is nil for
	// a metric that no table shows.
	P *float64
}

// Significant reports whether the corrected p-value is below [stats.Alpha].
func (d *Difference) Significant() bool { return d != nil && d.P != nil && *d.P < stats.Alpha }

// A column is one metric of one eval.
type column struct{ eval, metric string }

func (s *Score) column() column { return column{s.Eval, s.Metric} }

// aggregateScores returns the scores of a variant, each pooled over its seeds.
func aggregateScores(variant Variant) ([]*Score, error) {
	var scores []*Score
	byKey := map[[3]string]*Score{}
	runs := slices.SortedFunc(slices.Values(variant.Runs), func(a, b Run) int { return cmp.Compare(a.Seed, b.Seed) })
	for _, run := range runs {
		for _, result := range run.Results {
			metrics, reference := selectMetrics(runs, run, result)
			for i, metric := range metrics {
				key := [3]string{result.Eval, result.Intervention, metric.Name}
				if byKey[key] == nil {
					byKey[key] = &Score{
						Variant: variant.Name, Group: variant.Group,
						Eval: result.Eval, Metric: metric.Name, Intervention: result.Intervention,
						Max: metric.Max, Primary: i == 0, headline: i == 0 || metric.Headline,
						items: result.Items, scorer: result.Scorer, inputs: variant.Inputs,
					}
					scores = append(scores, byKey[key])
				}
				if err := byKey[key].addSeed(run.Seed, result, metric); err != nil {
					return nil, fmt.Errorf("%s of %q: %w", metric.Name, result.Eval, err)
				}
				byKey[key].addReference(run.Seed, metric, reference)
			}
		}
	}
	for _, score := range scores {
		score.Estimate = score.sample.Estimate()
		score.OneSeed = score.Seeds == 1 && !variant.Seedless
	}
	slices.SortStableFunc(scores, func(a, b *Score) int {
		return cmp.Compare(min(len(a.Intervention), 1), min(len(b.Intervention), 1))
	})
	return scores, nil
}

func (s *Score) addSeed(seed uint64, result Result, metric Metric) error {
	if metric.Max <= 0 {
		return fmt.Errorf("max is %v, but must be > 0", metric.Max)
	}
	if s.Seeds > 0 && (result.Items != s.items || len(metric.Influence) != s.sample.ClusterCount()) {
		return fmt.Errorf("seeds %d and %d were scored on different items", s.sample[0].Seed, seed)
	}
	if result.Scorer != s.scorer {
		return fmt.Errorf("seeds %d and %d were scored by different scorers", s.sample[0].Seed, seed)
	}
	if result.Changed != nil {
		s.Changed = cmp.Or(s.Changed, new(0))
		*s.Changed += result.Changed.Count
	}
	s.N = max(s.N, metric.N)
	s.Stale = s.Stale || result.Stale
	s.InTraining = max(s.InTraining, result.InTraining)
	s.sample = append(s.sample, metric.toObservation(seed))
	s.Seeds++
	s.ResponseCount += result.ResponseCount
	s.Unparsed += result.Unparsed
	s.Truncated += result.Truncated
	if result.Latents != nil {
		s.Latents = result.Latents.merge(s.Latents)
	}
	return nil
}

func (m Metric) toObservation(seed uint64) stats.Observation {
	return stats.Observation{Seed: seed, Value: m.Value, Max: m.Max, Influence: m.Influence}
}

// merge pools the statistics of two runs. other may be nil.
func (l LatentStats) merge(other *LatentStats) *LatentStats {
	if other == nil {
		return &l
	}
	if l.Similarity != nil && other.Similarity != nil {
		weight := float64(l.Triggered) / float64(max(l.Triggered+other.Triggered, 1))
		l.Similarity = new(weight**l.Similarity + (1-weight)**other.Similarity)
	}
	return &LatentStats{
		Triggered: l.Triggered + other.Triggered, Spans: l.Spans + other.Spans,
		Steps: l.Steps + other.Steps, Forced: l.Forced + other.Forced,
		Similarity: cmp.Or(l.Similarity, other.Similarity),
	}
}

package tables

import (
	"fmt"
	"slices"

	"sketchlab/tables/stats"
)

// selectMetrics returns the metrics by which a result of run enters its score. For an
// intervention they cover the items that it changes, and reference has the run's metrics
// on those items without it. runs holds every seed of the row.
func selectMetrics(runs []Run, run Run, result Result) (metrics, reference []Metric) {
	if result.Intervention == "" {
		return result.Metrics, nil
	}
	if result.Changed == nil {
		return result.Metrics, run.findResult(result.Eval, "").Metrics
	}
	var clusters []int
	for _, other := range runs {
		if changed := other.findResult(result.Eval, result.Intervention).Changed; changed != nil {
			clusters = append(clusters, changed.Clusters...)
		}
	}
	if len(clusters) == 0 {
		return result.Metrics, nil
	}
	slices.Sort(clusters)
	clusters = slices.Compact(clusters)
	changed := result.Changed
	return alignMetrics(changed.Metrics, changed.Clusters, clusters), alignMetrics(changed.Reference, changed.Clusters, clusters)
}

// findResult returns the zero Result if the run has no such result.
func (r Run) findResult(eval, intervention string) Result {
	for _, result := range r.Results {
		if result.Eval == eval && result.Intervention == intervention {
			return result
		}
	}
	return Result{}
}

// alignMetrics extends influence terms from the clusters in subset to those in all, so
// that seeds in which different items changed can be pooled. A cluster outside subset has
// no influence. A metric on part of subset, such as a category, cannot be aligned and is dropped.
func alignMetrics(metrics []Metric, subset, all []int) []Metric {
	if slices.Equal(subset, all) {
		return metrics
	}
	var aligned []Metric
	for _, metric := range metrics {
		if len(metric.Influence) != len(subset) {
			continue
		}
		influence := make([]float64, len(all))
		for i, cluster := range subset {
			index, _ := slices.BinarySearch(all, cluster)
			influence[index] = metric.Influence[i]
		}
		metric.Influence = influence
		aligned = append(aligned, metric)
	}
	return aligned
}

// addReference adds the seed's value without the intervention, if reference has a metric that pairs with metric.
func (s *Score) addReference(seed uint64, metric Metric, reference []Metric) {
	for _, own := range reference {
		if own.Name == metric.Name && len(own.Influence) == len(metric.Influence) {
			s.reference = append(s.reference, own.toObservation(seed))
			return
		}
	}
}

// compareIntervention returns the paired difference that a score's intervention makes.
// ok is false unless every seed has a reference.
func (s *Score) compareIntervention() (difference stats.Contrast, ok bool) {
	if len(s.reference) != s.Seeds {
		return stats.Contrast{}, false
	}
	return stats.NewContrast(s.sample, s.reference), true
}

// Partial reports whether the score is of an intervention that leaves some items unchanged.
func (s *Score) Partial() bool { return s.Changed != nil && *s.Changed < s.ResponseCount }

// getLatentItemFraction returns the fraction of the items behind an intervention's score that have
// latents. It is 1 unless the score was stored without its changed items.
func (r *row) getLatentItemFraction(score *Score) float64 {
	own := r.findScore(score.column(), "")
	if score.Changed != nil || own == nil || own.Latents == nil || own.ResponseCount == 0 {
		return 1
	}
	return float64(own.Latents.Triggered) / float64(own.ResponseCount)
}

// noteChangedItems states which items an intervention was measured on, unless it changes them all.
func (a *analysis) noteChangedItems(r *row) {
	for _, score := range r.scores {
		if score.Intervention == "" || !score.Primary {
			continue
		}
		subject := fmt.Sprintf("%s (%s)", r.variant.Name, formatEvalLabel(score.Eval, score.Intervention))
		switch {
		case score.Partial() && *score.Changed == 0:
			a.notes.add("No Δ, as the intervention changes no item", subject)
		case score.Partial():
			a.notes.add("An intervention's score and Δ cover only the items that it changes, which the column \"changed\" counts over all seeds")
		case r.getLatentItemFraction(score) < 1:
			a.notes.add("Δ includes items without latents, which no intervention changes; run again to leave them out", r.variant.Name)
		}
	}
}

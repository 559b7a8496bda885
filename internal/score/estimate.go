package score

import (
	"maps"
	"slices"
)

// An Item is a scored response.
type Item struct {
	Reference Reference
	Result    ItemScore
	cluster   int // the index of the first item of its group
}

// Items is the input of [Rule.ComputeMetrics].
type Items []Item

func newItems(responses []Response, results []ItemScore) Items {
	items := make(Items, len(responses))
	firstIndices := map[string]int{}
	for i, response := range responses {
		group := response.Reference.Group
		if _, seen := firstIndices[group]; !seen || group == "" {
			firstIndices[group] = i
		}
		items[i] = Item{Reference: response.Reference, Result: results[i], cluster: firstIndices[group]}
	}
	return items
}

// mergeClusters returns one item for each cluster, with the cluster's lowest score.
func (items Items) mergeClusters() (merged Items) {
	indices := map[int]int{}
	for _, item := range items {
		if i, seen := indices[item.cluster]; seen {
			merged[i].Result.Score = min(merged[i].Result.Score, item.Result.Score)
			continue
		}
		indices[item.cluster] = len(merged)
		merged = append(merged, item)
	}
	return merged
}

// A partition holds the items that have the same label.
type partition struct {
	label string
	items Items
}

// partitionBy returns the partitions of items, sorted by label.
func (items Items) partitionBy(getLabel func(Item) string) (partitions []partition) {
	byLabel := map[string]Items{}
	for _, item := range items {
		label := getLabel(item)
		byLabel[label] = append(byLabel[label], item)
	}
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		partitions = append(partitions, partition{label, byLabel[label]})
	}
	return partitions
}

// An Estimate is a statistic with its first-order expansion in the clusters. Every
// metric is a weighted sum of ratios, and the terms of a sum are the sums of the terms.
type Estimate struct {
	value, max float64
	count      int
	terms      map[int]float64 // by cluster
}

// EstimateRatio returns R = 100 Σ numerator / Σ denominator, or 0 if the divisor is 0. A cluster's
// term is the sum over its items of (100 numerator - R denominator) / Σ denominator.
func (items Items) EstimateRatio(getTerms func(Item) (numerator, denominator float64)) Estimate {
	var numeratorSum, denominatorSum float64
	for _, item := range items {
		numerator, denominator := getTerms(item)
		numeratorSum += numerator
		denominatorSum += denominator
	}
	if denominatorSum == 0 {
		denominatorSum = 1
	}
	ratio := Estimate{value: 100 * numeratorSum / denominatorSum, max: 100, count: len(items), terms: map[int]float64{}}
	for _, item := range items {
		numerator, denominator := getTerms(item)
		ratio.terms[item.cluster] += (100*numerator - ratio.value*denominator) / denominatorSum
	}
	return ratio
}

func (items Items) estimateAccuracy() Estimate {
	return items.EstimateRatio(func(item Item) (float64, float64) { return item.Result.Score, 1 })
}

// addWeighted adds weight × other to e. The counts are added without the weight.
func (e *Estimate) addWeighted(weight float64, other Estimate) {
	if e.terms == nil {
		e.terms = map[int]float64{}
	}
	e.value += weight * other.value
	e.max += weight * other.max
	e.count += other.count
	for cluster, term := range other.terms {
		e.terms[cluster] += weight * term
	}
}

// ToHeadlineMetric converts e to a metric with [Metric.Headline] set.
func (e Estimate) ToHeadlineMetric(name string) Metric {
	metric := e.toMetric(name)
	metric.Headline = true
	return metric
}

func (e Estimate) toMetric(name string) Metric {
	metric := Metric{Name: name, Value: e.value, Max: e.max, N: e.count}
	for _, cluster := range slices.Sorted(maps.Keys(e.terms)) {
		metric.Influence = append(metric.Influence, e.terms[cluster])
	}
	return metric
}

// ComputeAccuracyMetrics returns the mean item score as "accuracy", followed by its breakdown.
func ComputeAccuracyMetrics(items Items) []Metric {
	return items.computeWithBreakdown("accuracy", Items.estimateAccuracy)
}

// computeWithBreakdown returns statistic as a headline metric, followed by its breakdown.
func (items Items) computeWithBreakdown(name string, statistic func(Items) Estimate) []Metric {
	return append([]Metric{statistic(items).ToHeadlineMetric(name)}, items.ComputeBreakdown(name, statistic)...)
}

// ComputeBreakdown evaluates statistic within each category, subcategory and split, as
// "name/category", "name/l2/subcategory" and "name/split/split". It omits a dimension
// with a single value, which would repeat the overall metric.
func (items Items) ComputeBreakdown(name string, statistic func(Items) Estimate) (metrics []Metric) {
	for _, dimension := range []struct {
		infix    string
		getLabel func(Item) string
	}{
		{"/", func(item Item) string { return item.Reference.Category }},
		{"/l2/", func(item Item) string { return item.Reference.Subcategory }},
		{"/split/", func(item Item) string { return item.Reference.Split }},
	} {
		partitions := items.partitionBy(dimension.getLabel)
		for _, part := range partitions {
			if part.label != "" && len(partitions) > 1 {
				metrics = append(metrics, statistic(part.items).toMetric(name+dimension.infix+part.label))
			}
		}
	}
	return metrics
}

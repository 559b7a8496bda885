package tables_test

import (
	"fmt"
	"log"

	"sketchlab/tables"
)

func ExampleCompare() {
	// newVariant answers the first correctCount of 100 items correctly. An item's influence
	// on a mean is its deviation from the mean divided by the number of items.
	newVariant := func(name string, correctCount int) tables.Variant {
		metric := tables.Metric{Name: "accuracy", Value: float64(correctCount), Max: 100, N: 100}
		for item := range 100 {
			score := 0.0
			if item < correctCount {
				score = 100
			}
			metric.Influence = append(metric.Influence, (score-metric.Value)/100)
		}
		result := tables.Result{Eval: "maze", Metrics: []tables.Metric{metric}}
		return tables.Variant{Name: name, Runs: []tables.Run{{Seed: 1, Results: []tables.Result{result}}}}
	}
	comparison, err := tables.Compare(tables.Study{
		Options:  tables.Options{Baseline: "direct"},
		Variants: []tables.Variant{newVariant("direct", 60), newVariant("skila", 72)},
	})
	if err != nil {
		log.Fatal(err)
	}
	delta := comparison.Scores[1].Delta
	fmt.Printf("%+.0f [%+.1f, %+.1f], significant: %v\n", delta.Value, delta.Low, delta.High, delta.Significant())
	// Output: +12 [+4.9, +19.1], significant: true
}

package synthetic

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
)

// NewRandom returns the random number generator of the sample or item at an index.
func NewRandom(seed uint64, index int) *rand.Rand {
	// An odd multiplier spreads adjacent indices over the generator's states.
	return rand.New(rand.NewPCG(seed, uint64(index)*0x9e3779b97f4a7c15))
}

// NewSamples returns a training set that calls generate on each access. The
// fingerprint must cover count and everything that affects generate.
func NewSamples(fingerprint string, count int, generate func(index int) dataset.Sample) dataset.Samples {
	return lazySamples{fingerprint, count, generate}
}

type lazySamples struct {
	fingerprint string
	count       int
	generate    func(index int) dataset.Sample
}

func (s lazySamples) Len() int                             { return s.count }
func (s lazySamples) At(index int) (dataset.Sample, error) { return s.generate(index), nil }
func (s lazySamples) Fingerprint() string                  { return s.fingerprint }
func (s lazySamples) Close() error                         { return nil }

// CollectDistinctItems returns a benchmark of count items whose first images differ.
// It calls generate with the number of the attempt and the index of the item to fill.
func CollectDistinctItems(rule string, count int, generate func(attempt, index int) dataset.Item) (dataset.Items, error) {
	const maxConsecutiveDuplicates = 1000
	var items []dataset.Item
	seen := map[picture.Key]bool{}
	duplicateCount := 0
	for attempt := 0; len(items) < count; attempt++ {
		item := generate(attempt, len(items))
		key := item.Images[0].Key()
		if seen[key] {
			duplicateCount++
			if duplicateCount == maxConsecutiveDuplicates {
				return nil, fmt.Errorf("the options allow only about %d distinct test items, not %d", len(items), count)
			}
			continue
		}
		seen[key] = true
		duplicateCount = 0
		item.ID = strconv.Itoa(len(items))
		items = append(items, item)
	}
	return dataset.NewItems(rule, items), nil
}

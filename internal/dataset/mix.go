package dataset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"sort"
)

// WeightedSamples is one source of a mix.
type WeightedSamples struct {
	Samples Samples
	Weight  float64
}

// maxMixedSamples bounds an epoch, whose order is kept in memory.
const maxMixedSamples = 50_000_000

// Mix returns the smallest set that holds every sample of every source, and in
// which the sources' fractions follow their weights. A source that is small for its
// weight is repeated. Closing the mix leaves the sources open.
func Mix(sources []WeightedSamples) (Samples, error) {
	samplesPerWeight := 0.0
	for i, s := range sources {
		if !(s.Weight > 0) || math.IsInf(s.Weight, 0) {
			return nil, fmt.Errorf("the weight of source %d must be a number above 0, not %g", i+1, s.Weight)
		}
		samplesPerWeight = max(samplesPerWeight, float64(s.Samples.Len())/s.Weight)
	}
	m := &mixedSamples{sources: sources, starts: []int{0}}
	h := sha256.New()
	for i, s := range sources {
		count := math.Round(samplesPerWeight * s.Weight)
		if float64(m.starts[i])+count > maxMixedSamples {
			return nil, fmt.Errorf("these weights make an epoch of more than %d samples; bring them nearer to the sizes of the sources", maxMixedSamples)
		}
		m.starts = append(m.starts, m.starts[i]+int(count))
		fmt.Fprintln(h, s.Samples.Fingerprint(), int(count))
	}
	m.fingerprint = hex.EncodeToString(h.Sum(nil))
	return m, nil
}

type mixedSamples struct {
	sources     []WeightedSamples
	starts      []int // the first index of each source, then the length
	fingerprint string
}

func (m *mixedSamples) Len() int            { return m.starts[len(m.sources)] }
func (m *mixedSamples) Fingerprint() string { return m.fingerprint }
func (m *mixedSamples) Close() error        { return nil }

// At repeats adjacent samples to fill the index range of a source, which preserves their order.
func (m *mixedSamples) At(i int) (Sample, error) {
	index := sort.SearchInts(m.starts, i+1) - 1
	source := m.sources[index].Samples
	start, end := m.starts[index], m.starts[index+1]
	return source.At((i - start) * source.Len() / (end - start))
}

// splitSources splits each source and mixes the parts, so that no sample is in both parts.
func (m *mixedSamples) splitSources(fraction float64) (train, validation Samples, err error) {
	var trainSources, validationSources []WeightedSamples
	for i, s := range m.sources {
		if train, validation, err = Split(s.Samples, fraction); err != nil {
			return nil, nil, fmt.Errorf("source %d: %w", i+1, err)
		}
		trainSources = append(trainSources, WeightedSamples{train, s.Weight})
		validationSources = append(validationSources, WeightedSamples{validation, s.Weight})
	}
	if train, err = Mix(trainSources); err != nil {
		return nil, nil, err
	}
	validation, err = Mix(validationSources)
	return train, validation, err
}

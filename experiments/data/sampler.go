package data

import (
	"math/rand/v2"
	"slices"

	"sketchlab/internal/dataset"
)

// A Sampler gives the order in which a stage reads its training rows: one permutation after
// another, each a pure function of the seed and the epoch.
type Sampler struct {
	corpus      Corpus
	seed        uint64
	epoch       int
	permutation []int // of that epoch
}

// NewSampler returns the sampler of a corpus for a job's seed.
func NewSampler(corpus Corpus, seed uint64) *Sampler { return &Sampler{corpus: corpus, seed: seed} }

// GetRows returns the row indices of a step, counted from 0.
func (s *Sampler) GetRows(step int) []int {
	var rows []int
	rowCount := s.corpus.Train.Len()
	end := min((step+1)*s.corpus.BatchSize, s.corpus.SampleCount)
	for position := step * s.corpus.BatchSize; position < end; position++ {
		if epoch := position / rowCount; s.permutation == nil || s.epoch != epoch {
			s.epoch = epoch
			s.permutation = dataset.Shuffle(rowCount, s.seed, epoch)
		}
		rows = append(rows, s.permutation[position%rowCount])
	}
	return rows
}

// GetSeeds returns the seeds of a step's samples.
func (s *Sampler) GetSeeds(step int) SampleSeeds {
	return SampleSeeds{Seed: s.seed, Offset: step * s.corpus.BatchSize}
}

// ListRemainingRows returns the distinct rows that are read in step or later, sorted.
func (s *Sampler) ListRemainingRows(step int) []int {
	var rows []int
	// Twice an epoch's length always contains a whole epoch.
	for ; step < s.corpus.StepCount() && len(rows) < 2*s.corpus.Train.Len(); step++ {
		rows = append(rows, s.GetRows(step)...)
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

// SampleSeeds derives a seed for each sample of a batch.
type SampleSeeds struct {
	Seed   uint64 // of the job
	Offset int    // the number of samples before the batch
}

// Get returns the seed of the sample at an index in the batch.
func (s SampleSeeds) Get(index int) uint64 {
	return rand.NewPCG(s.Seed, uint64(s.Offset+index)).Uint64()
}

// ListIndices returns the integers in [start, end).
func ListIndices(start, end int) []int {
	indices := make([]int, end-start)
	for i := range indices {
		indices[i] = start + i
	}
	return indices
}

package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// An OverlapCounter finds the benchmark items that have the question and the images of a
// training or validation sample.
type OverlapCounter struct {
	Features *features.Cache

	indexes memo.Map[*sampleIndex] // by the samples' fingerprint
}

// CountOverlaps returns the overlap of each of a job's evals, which is zero for an
// intervention. It returns an error too if test items would select a checkpoint; only the
// eval named validationEval holds validation items.
func (c *OverlapCounter) CountOverlaps(ctx context.Context, job *plan.Job, validationEval string) (overlaps []rundir.Overlap, err error) {
	// Generated sets are held out by construction, so they are not compared.
	var training, validation []dataset.Samples
	for _, s := range job.Stages {
		if !s.HasGeneratedData() {
			training = append(training, s.Corpus.Train)
		}
		if s.Corpus.Validation != nil && !data.IsGenerated(cmp.Or(s.Settings.Validation.Source, s.Settings.Data.Source)) {
			validation = append(validation, s.Corpus.Validation)
		}
	}
	keepsBest := slices.ContainsFunc(job.Stages, func(s plan.Stage) bool { return s.Settings.Validation.Keep == "best" })
	overlaps = make([]rundir.Overlap, len(job.Evals))
	for i, e := range job.Evals {
		if e.Intervention != nil || data.IsGenerated(e.Settings.Source) {
			continue
		}
		overlap := &overlaps[i]
		if overlap.Training, err = c.countItemsIn(ctx, e.Items, training); err == nil {
			overlap.Validation, err = c.countItemsIn(ctx, e.Items, validation)
		}
		if err != nil {
			return overlaps, fmt.Errorf("eval %s: %w", e.Settings.Name, err)
		}
		if keepsBest && overlap.Validation > 0 && e.Settings.Name != validationEval {
			return overlaps, fmt.Errorf(`validation.keep = "best" would choose a checkpoint by test items: the validation data has %d of the %d items of eval %s; `+
				`use other validation data or keep = "last", or set table.choose_by if that eval is not a test`, overlap.Validation, e.Items.Len(), e.Settings.Name)
		}
	}
	return overlaps, nil
}

// countItemsIn counts the items that occur in any of the sets.
func (c *OverlapCounter) countItemsIn(ctx context.Context, items dataset.Items, sets []dataset.Samples) (int, error) {
	found := map[int]bool{}
	for _, samples := range sets {
		index, err := c.indexes.Get(samples.Fingerprint(), func() (*sampleIndex, error) { return newSampleIndex(c.Features, samples) })
		if err != nil {
			return 0, err
		}
		for i := range items.Len() {
			item, err := items.At(i)
			if err != nil {
				return 0, err
			}
			if isContained, err := index.containsItem(ctx, item); err != nil {
				return 0, err
			} else if isContained {
				found[i] = true
			}
		}
	}
	return len(found), nil
}

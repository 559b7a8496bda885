package plan

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/model"
)

// expandSeeds returns a row's unplanned jobs, one for each seed that affects its results.
func (p *Planner) expandSeeds(ctx context.Context, row config.Row) (jobs []*Job, err error) {
	var source model.Source
	if !row.Hosted.IsStandalone() {
		if source, err = p.Models.Resolve(ctx, row.Model.Source); err != nil {
			return nil, err
		}
	}
	stored := source.Checkpoint
	trains := len(row.Stages) > 0
	samples := !row.Hosted.Exists() && slices.ContainsFunc(row.Evals, func(e config.Eval) bool { return e.Temperature > 0 })
	hasSeveralSources := len(stored.Seeds) > 1
	seeds := row.Seeds
	if !trains && !samples && !hasSeveralSources {
		seeds = []int{1}
	}
	for _, seed := range seeds {
		job := &Job{Row: row, Seed: uint64(seed), Name: row.Name, modelName: row.Model.Source, references: p.References}
		// A checkpoint is the result of one training seed of many possible, so it is not seedless.
		job.isSeedless = !trains && !samples && !source.IsTrained()
		if len(seeds) > 1 {
			job.Name = fmt.Sprintf("%s, seed %d", row.Name, seed)
		}
		switch {
		case !hasSeveralSources:
		case trains:
			job.notes = append(job.notes, fmt.Sprintf("training starts from seed %d of model.source, which has the seeds %s", stored.Seeds[0], config.Format(stored.Seeds)))
		case slices.Contains(stored.Seeds, seed):
			job.modelName = filepath.Join(stored.RowPath, strconv.Itoa(seed))
		default:
			return nil, fmt.Errorf("seeds: model.source %s has the seeds %s, not %d; choose among them, or name one model as %s/SEED",
				row.Model.Source, config.Format(stored.Seeds), seed, stored.RowPath)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// getWeightSeed returns the seed of the job's new weights. An untrained row is one model,
// whatever seed it samples with.
func (j *Job) getWeightSeed() uint64 {
	if len(j.Row.Stages) == 0 {
		return 1
	}
	return j.Seed
}

// addDecodingSeed adds the job's seed to the identity of its weights, if a decoding depends
// on the seed and the identity does not cover it yet.
func (j *Job) addDecodingSeed(weightsID string, e config.Eval) string {
	// An untrained decoder's own parts are initialized from the seed.
	dependsOnSeed := e.Temperature > 0 || len(j.Decoder.Method.Parts) > 0
	if dependsOnSeed && j.Seed != j.getWeightSeed() {
		return identity.Hash(weightsID, j.Seed)
	}
	return weightsID
}

// mergeSourceFingerprints gives the jobs of one row a common fingerprint of model.source, as
// the manifest requires, if each has its own checkpoint.
func mergeSourceFingerprints(jobs []*Job) {
	var fingerprints []string
	for _, job := range jobs {
		fingerprints = append(fingerprints, job.SourceFingerprint)
	}
	fingerprints = slices.Compact(fingerprints)
	if len(fingerprints) == 1 {
		return
	}
	for _, job := range jobs {
		job.SourceFingerprint = identity.Hash(fingerprints)
	}
}

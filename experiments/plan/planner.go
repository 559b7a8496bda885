package plan

import (
	"context"
	"fmt"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/model"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/trust"
	"sketchlab/plugins"
)

// A Planner plans the jobs of one run directory.
type Planner struct {
	Models     *model.Resolver
	Plugins    *pluginid.Index
	Data       *data.Opener
	Trust      *trust.Policy
	References *config.References

	hasSketches memo.Map[bool] // by the identity of a benchmark's items
}

// PlanJobs returns the jobs of the variants in only, or of all if it is empty. It opens every
// input and starts every plugin, so that their errors appear before any work is done.
func (p *Planner) PlanJobs(ctx context.Context, e *config.Experiment, only []string) ([]*Job, error) {
	rows, err := e.SelectRows(only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	var jobs []*Job
	for _, row := range rows {
		rowJobs, err := p.planRow(ctx, row)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", row.Name, err)
		}
		jobs = append(jobs, rowJobs...)
	}
	if err := checkSweeps(e.Rows, jobs); err != nil {
		return nil, err
	}
	assignPooledLengths(jobs)
	if e.Cache.MaxGB > 0 {
		err = p.Plugins.SaveToCache()
	}
	return jobs, err
}

// PlanSeed returns the job that e gives a row and a seed, even one that it does not list.
// The job is nil if e has no such row, or the seed does not affect it.
func (p *Planner) PlanSeed(ctx context.Context, e *config.Experiment, rowName string, seed uint64) (*Job, error) {
	index := slices.IndexFunc(e.Rows, func(row config.Row) bool { return row.Name == rowName })
	if index < 0 {
		return nil, nil
	}
	row := e.Rows[index]
	row.Seeds = []int{int(seed)}
	jobs, err := p.expandSeeds(ctx, row)
	if err != nil || jobs[0].Seed != seed {
		return nil, err
	}
	if err := p.planJob(ctx, jobs[0]); err != nil {
		return nil, err
	}
	return jobs[0], nil
}

func (p *Planner) planRow(ctx context.Context, row config.Row) ([]*Job, error) {
	jobs, err := p.expandSeeds(ctx, row)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		if err := p.planJob(ctx, job); err != nil {
			return nil, err
		}
	}
	mergeSourceFingerprints(jobs)
	return jobs, nil
}

func (p *Planner) planJob(ctx context.Context, job *Job) (err error) {
	var weightsID string
	if job.HasLocalModel() {
		if err := p.planSource(ctx, job); err != nil {
			return err
		}
		if weightsID, err = p.planStages(ctx, job); err != nil {
			return err
		}
		if job.Decoder, err = p.Plugins.GetProfile(ctx, plugins.KindDecoder, job.Row.Decoder); err != nil {
			return err
		}
	}
	if job.Row.Hosted.Exists() {
		if job.Hosted, err = newHostedClient(job.Row.Hosted, job.Decoder); err != nil {
			return err
		}
	}
	for _, settings := range job.Row.Evals {
		if err := p.planEval(ctx, job, settings, weightsID); err != nil {
			return fmt.Errorf("eval %s: %w", settings.Name, err)
		}
	}
	return nil
}

// planSource sets the model that a job starts from, and its fingerprint.
func (p *Planner) planSource(ctx context.Context, job *Job) (err error) {
	row := job.Row
	row.Model.Source = job.modelName
	if job.Source, job.SourceFingerprint, err = p.Models.ResolveRow(ctx, p.Plugins, row, job.getWeightSeed()); err != nil {
		return err
	}
	if !job.Source.Metadata.Tower.Exists() {
		if job.Source.Summary.NeedsTower {
			return fmt.Errorf("model.tower: %s is a text-only language model, so it needs an encoder as its tower", job.Row.Model.Source)
		}
		return nil
	}
	tower, err := p.Plugins.GetProfile(ctx, plugins.KindEncoder, job.Source.Metadata.Tower)
	if err != nil {
		return err
	}
	cacheKey, suffix, err := p.Plugins.IdentifyGeneration(tower)
	job.Source.TowerKey = cacheKey
	job.SourceFingerprint += suffix
	return err
}

// assignPooledLengths gives each user of an encoder every length that any job pools its
// features to, so that a sketch is encoded once.
func assignPooledLengths(jobs []*Job) {
	var specs []*TargetSpec
	for _, job := range jobs {
		specs = append(specs, &job.EvalTargets)
		for i := range job.Stages {
			specs = append(specs, &job.Stages[i].Targets)
		}
	}
	lengths := map[string][]int{}
	for _, spec := range specs {
		if key := spec.Encoder.Fingerprint; !slices.Contains(lengths[key], spec.Targets.Tokens) {
			lengths[key] = append(lengths[key], spec.Targets.Tokens)
		}
	}
	for _, spec := range specs {
		spec.PooledLengths = lengths[spec.Encoder.Fingerprint]
	}
}

// checkSweeps rejects a swept key whose values all give the same work, in every variant that
// sweeps it. rows are all those of the experiment, planned or not.
func checkSweeps(rows []config.Row, jobs []*Job) error {
	resultIDs := map[string][]string{} // by row name
	for _, job := range jobs {
		// Decoding options count without an eval too, as the row may be used as a model.
		name := job.Row.Name
		resultIDs[name] = slices.Concat(resultIDs[name], []string{job.Decoder.Fingerprint}, job.ListResultIDs())
	}
	var varied []string              // the locations of the keys with more than one value
	isEffective := map[string]bool{} // by location
	firstIDs := map[string][]string{}
	for _, row := range rows {
		for i, a := range row.Point {
			// Rows in one group differ in this key alone.
			group := fmt.Sprintf("%q %q %#v", row.Variant, a.Key, slices.Delete(slices.Clone(row.Point), i, i+1))
			ids, isPlanned := resultIDs[row.Name]
			first, isSeen := firstIDs[group]
			if !isSeen {
				firstIDs[group] = ids
				continue
			}
			varied = append(varied, a.Location)
			if !isPlanned || a.MayBeUnused || !slices.Equal(ids, first) {
				isEffective[a.Location] = true
			}
		}
	}
	for _, location := range varied {
		if !isEffective[location] {
			return fmt.Errorf("%s: every value gives the same training, decoding and scoring: the rows do not use this key, or a stage overrides it", location)
		}
	}
	return nil
}

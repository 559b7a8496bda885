// Package check describes what running an experiment would do, and why stored results are or
// are not reused.
package check

import (
	"cmp"
	"context"
	"fmt"

	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/config"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
)

// A Report describes the jobs of an experiment against the content of a run directory.
type Report struct {
	Name, Dir string
	Jobs      []Job
	// The distinct trainings and decodings that are pending.
	TrainingCount, DecodingCount int
	DiskBytes                    float64 // for checkpoints
	Cache                        config.Cache
	// MachineErr is why this machine cannot run the experiment: it lacks the GPU or the disk space.
	MachineErr error
}

// A Job describes one row with one seed.
type Job struct {
	Name        string
	Differences []Setting     // those on which the experiment's rows disagree
	Hosted      config.Hosted // zero unless a hosted model answers
	Stages      []Stage
	Evals       []Eval
	Notes       []string
	Memory      preflight.Estimate
	DiskBytes   float64
	Err         error    // why the job cannot run
	Samples     []Sample // if they were requested, for a row's first seed
}

// A Setting is a dotted key and its value.
type Setting struct{ Key, Value string }

// A Status says whether a training or a decoding is pending. If it is neither stored nor a
// duplicate, it is.
type Status struct {
	IsStored    bool
	DuplicateOf string   // the earlier job that does the same work
	Changes     []string // what has changed since the stored result, if the work is pending
}

// IsPending reports whether this job has to do the work.
func (s Status) IsPending() bool { return !s.IsStored && s.DuplicateOf == "" }

// A Stage describes one training.
type Stage struct {
	Name                           string
	StepCount, BatchSize, RowCount int
	Trains                         []string
	Status                         Status
	ResumeStep                     int // of the newest snapshot, or 0
	Recompute                      bool
}

// An Eval describes one decoding and its scoring.
type Eval struct {
	Label     string // the eval's name, and that of its intervention
	ItemCount int
	Status    Status
	// IsRescored says that stored predictions are scored again. PreviousScorer is set if that
	// is because Scorer differs from it.
	IsRescored             bool
	Scorer, PreviousScorer string
}

// A Builder builds the report for one run directory.
type Builder struct {
	RunDir    *rundir.Reader
	Plugins   *pluginid.Index
	Collators *collate.Factory
	// SampleCount is the number of training samples to describe for each stage.
	SampleCount int

	firstJobs map[string]string // the name of the first job that needs each identity
}

// BuildReport describes the jobs of e in order.
func (b *Builder) BuildReport(ctx context.Context, e *config.Experiment, checked []preflight.Result, placement preflight.Placement) (*Report, error) {
	r := &Report{Name: e.Name, Dir: b.RunDir.Dir, Cache: e.Cache, DiskBytes: preflight.EstimateDisk(b.RunDir, checked...)}
	r.MachineErr = cmp.Or(placement.DeviceErr, preflight.CheckFreeDisk(r.Dir, r.DiskBytes))
	var jobs []*plan.Job
	for _, result := range checked {
		jobs = append(jobs, result.Job)
	}
	differingKeys := findDifferingKeys(jobs)
	b.firstJobs = map[string]string{}
	for i, result := range checked {
		job := b.describeJob(result, differingKeys)
		if isFirstSeed := i == 0 || jobs[i-1].Row.Name != jobs[i].Row.Name; isFirstSeed && b.SampleCount > 0 && result.Err == nil {
			var err error
			if job.Samples, err = describeSamples(ctx, b.Collators, result.Job, b.SampleCount); err != nil {
				return nil, fmt.Errorf("%s: %w", result.Job.Row.Name, err)
			}
		}
		r.addJob(job)
	}
	return r, nil
}

func (r *Report) addJob(job Job) {
	r.Jobs = append(r.Jobs, job)
	for _, s := range job.Stages {
		if s.Status.IsPending() {
			r.TrainingCount++
		}
	}
	for _, e := range job.Evals {
		if e.Status.IsPending() {
			r.DecodingCount++
		}
	}
}

func (b *Builder) describeJob(result preflight.Result, differingKeys []string) Job {
	planned := result.Job
	entry := result.NewManifestEntry()
	earlier := b.findEarlierEntry(entry)
	job := Job{
		Name: planned.Name, Hosted: planned.Row.Hosted, Notes: entry.Notes,
		Memory: result.Memory, DiskBytes: preflight.EstimateDisk(b.RunDir, result), Err: result.Err,
	}
	settings := planned.ListComparedSettings()
	for _, key := range differingKeys {
		if value, ok := settings[key]; ok {
			job.Differences = append(job.Differences, Setting{key, value})
		}
	}
	for i, s := range planned.Stages {
		stage := Stage{
			Name: s.Name, StepCount: s.Corpus.StepCount(), BatchSize: s.Corpus.BatchSize, RowCount: s.Corpus.Train.Len(), Trains: s.Settings.Train.Trains,
			Status: b.claimWork(s.ID, planned.Name, b.RunDir.IsTrained(s.ID)), Recompute: result.Stages[i].Recompute,
		}
		if stage.Status.IsPending() {
			stage.Status.Changes = explainTraining(b.Plugins, earlier, entry, i, s.Decoder.Info)
			if steps := checkpoint.ListSnapshots(b.RunDir.TrainingDir(s.ID)); len(steps) > 0 {
				stage.ResumeStep = steps[0]
			}
		}
		job.Stages = append(job.Stages, stage)
	}
	for i, e := range planned.Evals {
		described := Eval{
			Label: e.Label(), ItemCount: e.Items.Len(), Scorer: e.DescribeScorer(),
			Status: b.claimWork(e.DecodingID, planned.Name, b.RunDir.IsDecoded(e.DecodingID)),
		}
		if described.Status.IsPending() {
			described.Status.Changes = explainDecoding(b.Plugins, earlier, entry, entry.Evals[i])
		}
		described.IsRescored = described.Status.IsStored && !b.RunDir.IsScored(e.ScoringID)
		if old, found := findEarlierEval(earlier, entry.Evals[i]); described.IsRescored && found && old.Scorer != described.Scorer {
			described.PreviousScorer = old.Scorer
		}
		job.Evals = append(job.Evals, described)
	}
	return job
}

// claimWork returns the status of an identity, and assigns it to the job if it is pending.
func (b *Builder) claimWork(id, jobName string, isStored bool) Status {
	if isStored {
		return Status{IsStored: true}
	}
	if first, ok := b.firstJobs[id]; ok {
		return Status{DuplicateOf: first}
	}
	b.firstJobs[id] = jobName
	return Status{}
}

// findEarlierEntry returns the manifest's entry with the same name and seed, or else entry.
func (b *Builder) findEarlierEntry(entry rundir.Run) rundir.Run {
	for _, stored := range b.RunDir.Manifest.Runs {
		if stored.Name == entry.Name && stored.Seed == entry.Seed {
			return stored
		}
	}
	return entry
}

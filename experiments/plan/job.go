// Package plan turns an experiment's settings into jobs.
//
// Every training stage, decoding and scoring gets an identity: a hash of all that affects
// its result. Running a job is then a matter of computing whatever the run directory lacks
// under those identities, so equal work is done once and a changed setting never reuses an
// old result.
//
// A plan is immutable. Nothing modifies a [Job] after [Planner.PlanJobs] has returned it, so
// concurrent tasks read it without a lock.
package plan

import (
	"fmt"
	"slices"

	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/intervention"
	"sketchlab/experiments/model"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
	"sketchlab/internal/hosted"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic"
	"sketchlab/plugins"
)

// A Job is one row of the table with one seed. The manifest and messages call it a run.
type Job struct {
	Row  config.Row
	Seed uint64
	Name string // the row's name, with the seed if the row has several

	Source            model.Source // zero if a hosted model answers alone
	SourceFingerprint string
	Stages            []Stage
	Evals             []Eval
	Decoder           pluginid.Profile // as evals use it
	// EvalTargets is for the interventions that need targets.
	EvalTargets TargetSpec
	Hosted      *hosted.Client // nil unless a hosted model answers

	modelName  string // model.source, with the seed if the job uses one of several
	isSeedless bool   // no seed affects the results
	notes      []string
	references *config.References
}

// HasLocalModel reports whether the job loads a model, as it does unless a hosted one answers alone.
func (j *Job) HasLocalModel() bool { return !j.Row.Hosted.IsStandalone() }

// GetStageLabel names a stage in messages.
func (j *Job) GetStageLabel(index int) string {
	if len(j.Stages) == 1 {
		return j.Name
	}
	return j.Name + ", " + j.Stages[index].Name
}

// GetSourceAfter returns the job's model as it is after stageCount stages, which must be trained.
func (j *Job) GetSourceAfter(runDir *rundir.Reader, stageCount int) (model.Source, error) {
	if stageCount == 0 {
		return j.Source, nil
	}
	return j.Source.WithCheckpoint(checkpoint.GetWeightsPath(runDir, j.Stages[stageCount-1].ID))
}

// ListResultIDs returns the identities of the job's trainings and scorings.
func (j *Job) ListResultIDs() (ids []string) {
	for _, s := range j.Stages {
		ids = append(ids, s.ID)
	}
	for _, e := range j.Evals {
		ids = append(ids, e.ScoringID)
	}
	return ids
}

// An Objective is the kind of loss that a stage minimizes.
type Objective int

// The objectives.
const (
	// ResponseObjective is the text and latent losses on whole conversations.
	ResponseObjective Objective = iota
	// PartTaskObjective is the own loss of one decoder part, on images alone.
	PartTaskObjective
)

// A Stage is one training of a job.
type Stage struct {
	Name     string
	Settings config.Settings // those that have no effect on the stage are zero
	// The identities of the stage's result, and of the weights that it starts from.
	ID, ParentID string

	Objective              Objective
	Corpus                 data.Corpus
	Decoder, Encoder, Loss pluginid.Profile // the last two are zero unless the targets need them
	Targets                TargetSpec       // zero if the stage has no latent loss
	Adapters               config.LoRA      // those that the model has, trainable or not
}

// TrainsAny reports whether the stage trains one of the named parameter groups or parts.
func (s Stage) TrainsAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(s.Settings.Train.Trains, name) })
}

// IsFullFineTune reports whether the stage trains the language model's own weights.
func (s Stage) IsFullFineTune() bool {
	return s.TrainsAny(config.LLM) && !s.Settings.Train.LoRA.Exists()
}

// HasGeneratedData reports whether the training samples are synthetic, and so valid and uniform.
func (s Stage) HasGeneratedData() bool { return data.IsGenerated(s.Settings.Data.Source) }

// A TargetSpec says how sketches become the targets of spans. It is zero if spans have none.
type TargetSpec struct {
	Targets plugins.Targets
	Encoder EncoderSpec // zero unless UsesEncoder
	// PooledLengths lists every length that the experiment pools that encoder's features to.
	PooledLengths []int
}

// Exists reports whether spans have targets.
func (s TargetSpec) Exists() bool { return s.Targets.Tokens > 0 }

// UsesEncoder reports whether the targets need an encoder plugin and a projector.
func (s TargetSpec) UsesEncoder() bool { return s.Exists() && s.Targets.Origin == plugins.FromEncoder }

// An EncoderSpec identifies a sketch encoder.
type EncoderSpec struct {
	Plugin      config.Plugin
	Fingerprint string // without a generation suffix
	CacheKey    string
}

// An Eval is one decoding of a benchmark, and its scoring.
type Eval struct {
	Settings     config.Eval
	Intervention *intervention.Intervention // nil for the baseline
	Items        dataset.Items
	Dialogue     synthetic.Dialogue // nil unless a hosted model answers

	ItemsID, DecodingID, ScoringID string
	BaselineID                     string // of the decoding without the intervention
}

// Label returns the eval's name, followed by that of its intervention.
func (e Eval) Label() string {
	if e.Intervention == nil {
		return e.Settings.Name
	}
	return e.Settings.Name + ", " + e.Intervention.Name
}

// DescribeScorer returns the rule, the extractor and the version, as the manifest stores them.
func (e Eval) DescribeScorer() string {
	return fmt.Sprintf("%s, %s, version %s", e.Settings.Rule, e.Settings.Extractor, score.Version)
}

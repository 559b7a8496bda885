package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/experiments/rundir"
	"sketchlab/internal/score"
	"sketchlab/tables"
)

// ReadStudy reads the results that are stored so far.
func (j *Join) ReadStudy() (tables.Study, error) {
	if len(j.rows) == 0 {
		return tables.Study{}, fmt.Errorf("%s: the run directory has no runs yet", j.readers[0].Dir)
	}
	study := tables.Study{Options: j.mergeOptions()}
	var names []string
	for _, reader := range j.readers {
		names = appendUnique(names, reader.Manifest.Name)
		study.Published = appendUnique(study.Published, reader.Manifest.Published...)
		study.Notes = appendUnique(study.Notes, describeVariedConditions(reader.Manifest)...)
	}
	study.Name = strings.Join(names, " + ")
	for _, row := range j.rows {
		variant, err := row.readVariant()
		if err != nil {
			return tables.Study{}, err
		}
		study.Variants = append(study.Variants, variant)
	}
	var err error
	if study.Options.ChooseBy != "" {
		study.ChooseByOverlap, err = j.countSharedItems(study.Options.ChooseBy)
	}
	return study, err
}

// mergeOptions takes each table option from the first directory that sets it. Rows,
// columns and settings are the union of those that the directories show.
func (j *Join) mergeOptions() tables.Options {
	var merged tables.Options
	var allRows, allColumns bool
	for _, reader := range j.readers {
		options := reader.Manifest.Table
		merged.Baseline = cmp.Or(merged.Baseline, options.Baseline)
		merged.ChooseBy = cmp.Or(merged.ChooseBy, options.ChooseBy)
		merged.Settings = appendUnique(merged.Settings, options.Settings...)
		merged.Rows = appendUnique(merged.Rows, options.Rows...)
		merged.Columns = appendUnique(merged.Columns, options.Columns...)
		allRows = allRows || len(options.Rows) == 0
		allColumns = allColumns || len(options.Columns) == 0
	}
	if allRows {
		merged.Rows = nil
	}
	if allColumns {
		merged.Columns = nil
	}
	return merged
}

// describeVariedConditions returns notes on the conditions that one experiment varies between its rows.
func describeVariedConditions(manifest rundir.Manifest) []string {
	var notes []string
	byEval := listConditions(manifest)
	for _, eval := range slices.Sorted(maps.Keys(byEval)) {
		for _, other := range byEval[eval][1:] {
			key, _ := findFirstDifference(labelConditions(byEval[eval][0]), labelConditions(other))
			notes = append(notes, fmt.Sprintf("The scores on %s come from different %s.", eval, key))
		}
	}
	return notes
}

func (row *joinedRow) readVariant() (tables.Variant, error) {
	first := row.first
	variant := tables.Variant{
		Name: first.Name, Group: first.Group, Point: first.Point,
		Settings: first.Settings, Notes: slices.Clone(first.Notes), Seedless: first.Seedless,
		Inputs: describeInputs(first), LossDefinition: describeLossDefinition(first),
	}
	if len(first.Point) > 0 {
		variant.Sweep = first.Variant
	}
	for _, seed := range row.seeds {
		if slices.ContainsFunc(seed.evals, joinedEval.hasOtherScorerVersion) {
			variant.Notes = appendUnique(variant.Notes, "Scored by another version of the scorer; run again to rescore the stored responses")
		}
		run, err := seed.readRun()
		if err != nil {
			return tables.Variant{}, err
		}
		variant.Runs = append(variant.Runs, run)
	}
	return variant, nil
}

func (r *joinedRun) readRun() (tables.Run, error) {
	run := tables.Run{Seed: r.run.Seed}
	for i, stage := range r.run.Stages {
		curves, err := r.reader.ReadCurves(stage)
		if err != nil {
			return tables.Run{}, err
		}
		summary, err := r.reader.ReadTrainingSummary(stage.Training)
		if err != nil {
			return tables.Run{}, err
		}
		if i == len(r.run.Stages)-1 && hasUsableLoss(r.run) {
			run.ValidationLoss = findValidationLoss(curves, summary.KeptStep)
		}
		run.Curves = append(run.Curves, curves...)
		run.TrainingRows = append(run.TrainingRows, summary.Rows)
	}
	if slices.Contains(run.TrainingRows, tables.TrainingRows{}) {
		run.TrainingRows = nil
	}
	// Another directory of the join, or a run with the same IDs, may have finished it since.
	finished := isTrained(r.reader, r.run) && !slices.ContainsFunc(r.evals, func(e joinedEval) bool { return !e.isScored() })
	run.Failed = !finished && r.reader.HasFailed(r.run)
	for _, joined := range r.evals {
		result, err := joined.readResult(r.run.Latent)
		if err != nil {
			return tables.Run{}, err
		}
		run.Results = append(run.Results, result)
	}
	return run, nil
}

// findValidationLoss returns the validation loss after step, or nil if there is none.
func findValidationLoss(curves []tables.Curve, step int) *float64 {
	for _, curve := range curves {
		if i := slices.Index(curve.Steps, step); i >= 0 && step > 0 && curve.Name == tables.ValidationLoss {
			return &curve.Values[i]
		}
	}
	return nil
}

// hasOtherScorerVersion reports whether the eval was scored by a version other than [score.Version].
func (e joinedEval) hasOtherScorerVersion() bool {
	_, version, found := strings.Cut(e.eval.Scorer, ", version ")
	return found && version != score.Version && e.isScored()
}

func (e joinedEval) readResult(hasLatents bool) (result tables.Result, err error) {
	eval := e.eval
	result = tables.Result{
		Eval: eval.Name, Intervention: eval.Intervention, Items: eval.Items, Scorer: eval.Scorer, Stale: eval.Stale,
		InTraining: eval.Overlap.Training, InValidation: eval.Overlap.Validation,
	}
	if !e.isScored() {
		result.Refused, err = e.reader.CountRefusals(eval.Decoding)
		return result, err
	}
	summary, err := e.reader.ReadScoreSummary(eval.Scoring)
	if err != nil {
		return tables.Result{}, err
	}
	result.Metrics, result.Changed = summary.Metrics, summary.Changed
	result.ResponseCount, result.Unparsed, result.Truncated = summary.ResponseCount, summary.Unparsed, summary.Truncated
	if hasLatents && eval.Intervention == "" && e.reader.IsDecoded(eval.Decoding) {
		result.Latents, err = e.reader.ReadLatentStats(eval.Decoding)
	}
	return result, err
}

package tables

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gonum.org/v1/gonum/stat"

	"sketchlab/tables/grid"
)

// A noteSet collects distinct messages in order, each with the names that it applies to.
type noteSet struct {
	messages []string
	subjects map[string][]string
}

func (n *noteSet) add(message string, subjects ...string) {
	if n.subjects == nil {
		n.subjects = map[string][]string{}
	}
	n.messages = appendUnique(n.messages, message)
	for _, subject := range subjects {
		n.subjects[message] = appendUnique(n.subjects[message], subject)
	}
}

// addByEval adds the messages about one row, whose subjects in byEval are evals. It names the
// evals of a message unless the message holds for all evalCount of them.
func (n *noteSet) addByEval(name string, byEval noteSet, evalCount int) {
	for _, message := range byEval.messages {
		if evals := byEval.subjects[message]; len(evals) < evalCount {
			n.add(message, fmt.Sprintf("%s (on %s)", name, strings.Join(evals, ", ")))
		} else {
			n.add(message, name)
		}
	}
}

func (n *noteSet) formatSentences(variants []Variant) []string {
	var sentences []string
	for _, message := range n.messages {
		first, size := utf8.DecodeRuneInString(message)
		sentence := string(unicode.ToUpper(first)) + strings.TrimSuffix(message[size:], ".")
		if subjects := abbreviateNames(n.subjects[message], variants); len(subjects) > 0 {
			sentence += ": " + strings.Join(subjects, ", ")
		}
		sentences = append(sentences, grid.SanitizeLine(sentence)+".")
	}
	return sentences
}

// abbreviateNames replaces the names of all variants, or of all points of a sweep, with one phrase.
func abbreviateNames(names []string, variants []Variant) []string {
	unlisted := slices.DeleteFunc(slices.Clone(variants), func(v Variant) bool { return slices.Contains(names, v.Name) })
	if len(unlisted) == 0 && len(variants) > 2 {
		return []string{"all variants"}
	}
	var abbreviated []string
	for _, name := range names {
		if i := slices.IndexFunc(variants, func(v Variant) bool { return v.Name == name && v.Sweep != "" }); i >= 0 {
			if sweep := variants[i].Sweep; !slices.ContainsFunc(unlisted, func(v Variant) bool { return v.Sweep == sweep }) {
				name = sweep + " at every point"
			}
		}
		abbreviated = appendUnique(abbreviated, name)
	}
	return abbreviated
}

func (a *analysis) noteCorrection(versusBaseline, interventions int) {
	var families []string
	if versusBaseline > 0 {
		families = append(families, formatCount(versusBaseline, "comparison")+" with the baseline")
	}
	if interventions > 0 {
		families = append(families, formatCount(interventions, "intervention"))
	}
	if len(families) > 0 {
		a.notes.add("Differences are paired by item. Their p is Holm-corrected for " + strings.Join(families, " and, separately, for "))
	}
}

func (a *analysis) noteRows() {
	for _, note := range []func(*row){a.noteScores, a.noteTrainingOverlap, a.noteChangedItems, a.noteLatentUse, a.noteTargetCollapse, a.noteSkippedRows, a.noteMissingResults} {
		for _, r := range a.rows {
			note(r)
		}
	}
	a.noteTrainingRows()
	for _, r := range a.rows {
		for _, message := range r.variant.Notes {
			a.notes.add(message, r.variant.Name)
		}
	}
}

// noteScores states how many seeds each score has, and which scores are stale.
func (a *analysis) noteScores(r *row) {
	var byEval noteSet
	var evals []string
	for _, score := range r.scores {
		if !score.Primary {
			continue
		}
		eval := formatEvalLabel(score.Eval, score.Intervention)
		evals = append(evals, eval)
		if score.OneSeed {
			byEval.add("One seed, so intervals and tests leave out the variation between seeds", eval)
		} else if score.Seeds > 1 {
			byEval.add(fmt.Sprintf("Mean of %d seeds, with intervals over both seeds and items", score.Seeds), eval)
		}
		if score.Stale {
			byEval.add("Stale (a setting, an input or the scorer has changed), so compared with no other row until run again", eval)
		}
	}
	a.notes.addByEval(r.variant.Name, byEval, len(evals))
}

func (a *analysis) noteTrainingOverlap(r *row) {
	for _, score := range r.scores {
		if score.InTraining > 0 && score.Primary && score.Intervention == "" {
			a.notes.add(fmt.Sprintf("%d of the %d items of %s also occur in the training data",
				score.InTraining, score.ResponseCount/score.Seeds, score.Eval), r.variant.Name)
		}
	}
}

// noteSkippedRows reports the stage and seed that skipped the most rows.
func (a *analysis) noteSkippedRows(r *row) {
	var largest TrainingRows
	for _, run := range r.variant.Runs {
		for _, stage := range run.TrainingRows {
			if stage.Skipped > largest.Skipped {
				largest = stage
			}
		}
	}
	if largest.Skipped > 0 {
		a.notes.add(fmt.Sprintf("%d of %d training rows were skipped as bad rows", largest.Skipped, largest.Skipped+largest.Count), r.variant.Name)
	}
}

// noteTrainingRows names the variants if, with some seed, they did not all train on the same samples.
func (a *analysis) noteTrainingRows() {
	var seeds []uint64
	digestsBySeed := map[uint64][]string{}
	subjectsBySeed := map[uint64][]string{}
	for _, r := range a.rows {
		for _, run := range r.variant.Runs {
			if len(run.TrainingRows) == 0 {
				continue
			}
			var digests, counts []string
			for _, stage := range run.TrainingRows {
				if !slices.Contains(digests, stage.Digest) {
					digests = append(digests, stage.Digest)
					counts = append(counts, fmt.Sprint(stage.Count))
				}
			}
			slices.Sort(digests)
			seeds = appendUnique(seeds, run.Seed)
			digestsBySeed[run.Seed] = appendUnique(digestsBySeed[run.Seed], strings.Join(digests, " "))
			subjectsBySeed[run.Seed] = append(subjectsBySeed[run.Seed], fmt.Sprintf("%s (%s)", r.variant.Name, strings.Join(counts, " and ")))
		}
	}
	for _, seed := range seeds {
		if len(digestsBySeed[seed]) > 1 {
			a.notes.add("The variants were not all trained on the same samples; their training rows", subjectsBySeed[seed]...)
			return
		}
	}
}

// collapseFactor is the smallest ratio of the targets' initial to final variance that is
// reported as a collapse. At that ratio their standard deviation has halved.
const collapseFactor = 4

func (a *analysis) noteTargetCollapse(r *row) {
	var largest float64
	var subject string
	for _, run := range r.variant.Runs {
		var variances []float64
		for _, curve := range run.Curves {
			if curve.Name == TargetSpread {
				variances = append(variances, curve.Values...)
			}
		}
		if len(variances) < 2 {
			continue
		}
		// Each variance is that of one batch, so end is a mean over the last tenth.
		start, end := variances[0], stat.Mean(variances[len(variances)*9/10:], nil)
		if ratio := start / end; ratio >= collapseFactor && ratio > largest {
			largest = ratio
			subject = fmt.Sprintf("%s (from %.2g to %.2g)", r.variant.Name, start, end)
		}
	}
	if subject != "" {
		a.notes.add("Target collapse (their variance between samples fell in training)", subject)
	}
}

// noteMissingResults distinguishes failed results, hosted-model refusals and pending results.
func (a *analysis) noteMissingResults(r *row) {
	var plannedCount int
	var failed, missing, evals []string
	for _, run := range r.variant.Runs {
		seed := fmt.Sprint(run.Seed)
		if run.Failed {
			failed = append(failed, seed)
		}
		for _, result := range run.Results {
			plannedCount++
			eval := formatEvalLabel(result.Eval, result.Intervention)
			switch {
			case len(result.Metrics) > 0:
			case result.Refused > 0:
				a.notes.add("No score, as the hosted model refused or filtered items; run again to retry them",
					fmt.Sprintf("%s (%s of %s)", r.variant.Name, formatCount(result.Refused, "item"), eval))
			case !run.Failed:
				missing = append(missing, seed)
				evals = appendUnique(evals, eval)
			}
		}
	}
	const failure = "Failed, so results are missing; run again to retry"
	if len(failed) > 0 && r.variant.Seedless {
		a.notes.add(failure, r.variant.Name)
	} else if len(failed) > 0 {
		a.notes.add(failure, fmt.Sprintf("%s (seed %s)", r.variant.Name, strings.Join(failed, ", ")))
	}
	switch {
	case len(missing) == 0:
	case len(missing) == plannedCount:
		a.notes.add("No results yet", r.variant.Name)
	default:
		a.notes.add("Results still missing",
			fmt.Sprintf("%s (seed %s on %s)", r.variant.Name, strings.Join(slices.Compact(missing), ", "), strings.Join(evals, ", ")))
	}
}

func formatEvalLabel(eval, intervention string) string {
	if intervention == "" {
		return eval
	}
	return eval + " under " + intervention
}

func formatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

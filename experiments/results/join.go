// Package results joins run directories into the input of a table or a report. It reads
// none of their weights, plugins or data.
package results

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"sketchlab/experiments/rundir"
	"sketchlab/tables"
)

// A Join is one or more run directories, read as one study.
type Join struct {
	readers []*rundir.Reader
	rows    []*joinedRow
}

// A joinedRow is the runs that have the same name.
type joinedRow struct {
	first    rundir.Run
	firstDir string
	seeds    []*joinedRun
}

// A joinedRun is one seed of a row. Its evals may come from several directories.
type joinedRun struct {
	run    rundir.Run
	reader *rundir.Reader // of the directory that holds its training
	evals  []joinedEval
}

// A joinedEval is an eval with the directory that holds its results.
type joinedEval struct {
	eval   rundir.Eval
	reader *rundir.Reader
}

// Load joins run directories and reads their results.
func Load(dirs ...string) (tables.Study, error) {
	join, err := OpenJoin(dirs...)
	if err != nil {
		return tables.Study{}, err
	}
	return join.ReadStudy()
}

// OpenJoin opens run directories and merges their runs by name. It rejects a name
// with different settings, and an eval whose scores are not comparable.
func OpenJoin(dirs ...string) (*Join, error) {
	if len(dirs) == 0 {
		return nil, errors.New("no run directory given")
	}
	join := &Join{}
	byName := map[string]*joinedRow{}
	for _, dir := range dirs {
		reader, err := rundir.Open(dir)
		if err != nil {
			return nil, err
		}
		for _, earlier := range join.readers {
			if err := checkConditions(earlier.Manifest, reader.Manifest); err != nil {
				return nil, fmt.Errorf("cannot join %s and %s: %w", earlier.Dir, dir, err)
			}
		}
		join.readers = append(join.readers, reader)
		for _, run := range reader.Manifest.Runs {
			row := byName[run.Name]
			if row == nil {
				row = &joinedRow{first: run, firstDir: dir}
				byName[run.Name] = row
				join.rows = append(join.rows, row)
			}
			if err := row.addRun(reader, run); err != nil {
				return nil, fmt.Errorf("cannot join %s and %s: %q %w; rename one of the two", row.firstDir, dir, run.Name, err)
			}
		}
	}
	return join, nil
}

// addRun merges run into the row. A seed that two directories hold counts once, with the
// first finished copy of its training and of each eval.
func (row *joinedRow) addRun(reader *rundir.Reader, run rundir.Run) error {
	if reader.Dir != row.firstDir {
		if err := row.checkSettings(run); err != nil {
			return err
		}
	}
	i := slices.IndexFunc(row.seeds, func(other *joinedRun) bool { return other.run.Seed == run.Seed || run.Seedless })
	if i < 0 {
		i = len(row.seeds)
		row.seeds = append(row.seeds, &joinedRun{run: run, reader: reader})
	}
	seed := row.seeds[i]
	if !isTrained(seed.reader, seed.run) && isTrained(reader, run) {
		seed.run, seed.reader = run, reader
	}
	for _, eval := range run.Evals {
		added := joinedEval{eval, reader}
		j := slices.IndexFunc(seed.evals, added.isSameEval)
		if j < 0 {
			seed.evals = append(seed.evals, added)
		} else if old := seed.evals[j]; !old.isScored() || old.eval.Stale && !eval.Stale && added.isScored() {
			seed.evals[j] = added
		}
	}
	return nil
}

func (e joinedEval) isScored() bool { return e.reader.IsScored(e.eval.Scoring) }

func (e joinedEval) isSameEval(other joinedEval) bool {
	return e.eval.Name == other.eval.Name && e.eval.Intervention == other.eval.Intervention
}

// isTrained reports whether all stages of run are finished.
func isTrained(reader *rundir.Reader, run rundir.Run) bool {
	return !slices.ContainsFunc(run.Stages, func(stage rundir.Stage) bool { return !reader.IsTrained(stage.Training) })
}

// checkSettings rejects a run whose settings, inputs or eval settings differ from the row's.
func (row *joinedRow) checkSettings(run rundir.Run) error {
	if key, ok := findFirstDifference(omitFingerprinted(row.first), omitFingerprinted(run)); ok {
		return newSettingError(key, row.first.Settings, run.Settings)
	}
	if key, ok := findFirstDifference(row.first.Fingerprints, run.Fingerprints); ok {
		return fmt.Errorf("has a different %s in each, by its fingerprint", key)
	}
	for _, seed := range row.seeds {
		for _, joined := range seed.evals {
			for _, eval := range run.Evals {
				if !joined.isSameEval(joinedEval{eval: eval}) {
					continue
				}
				a, b := collectEvalSettings(joined.eval), collectEvalSettings(eval)
				if key, ok := findFirstDifference(a, b); ok {
					return fmt.Errorf("on %q %w", eval.Name, newSettingError(key, a, b))
				}
			}
		}
	}
	return nil
}

func newSettingError(key string, a, b map[string]string) error {
	return fmt.Errorf("has %s = %q in one and %q in the other", key, a[key], b[key])
}

// omitFingerprinted returns the settings of run that have no fingerprint to be compared by.
func omitFingerprinted(run rundir.Run) map[string]string {
	settings := maps.Clone(run.Settings)
	for key := range run.Fingerprints {
		delete(settings, key)
	}
	return settings
}

func collectEvalSettings(eval rundir.Eval) map[string]string {
	settings := labelConditions(eval.Conditions)
	maps.Copy(settings, eval.Settings)
	return settings
}

// labelConditions returns the conditions by their names in notes and errors.
func labelConditions(c rundir.Conditions) map[string]string {
	return map[string]string{"items": c.Items, "prompts": c.Prompt, "picture limits": c.ImageLimits, "scorers": c.Scorer}
}

// findFirstDifference returns the first key, in sorted order, whose values in a and b differ.
func findFirstDifference(a, b map[string]string) (key string, found bool) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	for _, key := range keys {
		if a[key] != b[key] {
			return key, true
		}
	}
	return "", false
}

// listConditions returns, by eval, the distinct conditions under which a manifest runs it.
// There are several where an experiment varies them on purpose.
func listConditions(manifest rundir.Manifest) map[string][]rundir.Conditions {
	byEval := map[string][]rundir.Conditions{}
	for _, run := range manifest.Runs {
		for _, eval := range run.Evals {
			byEval[eval.Name] = appendUnique(byEval[eval.Name], eval.Conditions)
		}
	}
	return byEval
}

// checkConditions rejects an eval for which each manifest has conditions that the other lacks.
func checkConditions(a, b rundir.Manifest) error {
	inA, inB := listConditions(a), listConditions(b)
	for _, eval := range slices.Sorted(maps.Keys(inA)) {
		i := slices.IndexFunc(inA[eval], func(c rundir.Conditions) bool { return !slices.Contains(inB[eval], c) })
		j := slices.IndexFunc(inB[eval], func(c rundir.Conditions) bool { return !slices.Contains(inA[eval], c) })
		if i >= 0 && j >= 0 {
			onlyA, onlyB := labelConditions(inA[eval][i]), labelConditions(inB[eval][j])
			key, _ := findFirstDifference(onlyA, onlyB)
			return fmt.Errorf("their scores on %q come from different %s (%.60q and %.60q)", eval, key, onlyA[key], onlyB[key])
		}
	}
	return nil
}

func appendUnique[T comparable](values []T, added ...T) []T {
	for _, value := range added {
		if !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

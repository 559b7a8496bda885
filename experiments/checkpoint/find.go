package checkpoint

import (
	"encoding/json/jsontext"
	"fmt"
	"path/filepath"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/rundir"
)

// A Location is the part of a run directory that a model's name selects.
type Location struct {
	Path       string         // of the checkpoint; "" if the name selects none
	RowDecoder jsontext.Value // the row's own decoder table, if the name selects a row
	RowPath    string         // RUN_DIR/ROW
	Seeds      []int          // all that the name selects; Path is that of the first
}

// Find locates the checkpoint that path names: RUN_DIR[/ROW[/SEED]], a training directory
// or a snapshot. For any other path it returns the zero Location.
func Find(path string) (Location, error) {
	if file := filepath.Join(path, WeightsFile); files.Exists(file) {
		return Location{Path: file}, nil
	}
	if _, ok := parseSnapshotStep(path); ok {
		return Location{Path: path}, nil
	}
	dir := filepath.Clean(path)
	for !IsRunDir(dir) {
		// A Hub ID must not be read as a row when the working directory is a run directory.
		if files.Exists(dir) || filepath.Dir(dir) == "." {
			return Location{}, nil
		}
		dir = filepath.Dir(dir)
	}
	return findInRunDir(dir, path)
}

func findInRunDir(dir, path string) (Location, error) {
	runDir, err := rundir.Open(dir)
	if err != nil {
		return Location{}, err
	}
	selector, err := filepath.Rel(dir, path)
	if err != nil {
		return Location{}, err
	}
	trained := slices.DeleteFunc(runDir.Manifest.Runs, func(r rundir.Run) bool { return len(r.Stages) == 0 })
	if len(trained) == 0 {
		return Location{}, fmt.Errorf("%s: the run directory holds no trained model", dir)
	}
	matches := slices.DeleteFunc(slices.Clone(trained), func(r rundir.Run) bool {
		return selector != "." && selector != filepath.Clean(r.Name) && selector != filepath.Join(r.Name, fmt.Sprint(r.Seed))
	})
	if len(listRowNames(matches)) != 1 {
		return Location{}, fmt.Errorf("%s: name one of the run's models as %s/ROW or %[2]s/ROW/SEED, where ROW is one of %s",
			path, dir, config.Format(listRowNames(trained)))
	}
	first := matches[0]
	trainingID := first.Stages[len(first.Stages)-1].Training
	if !runDir.IsTrained(trainingID) {
		return Location{}, fmt.Errorf("%s: the training of %q has not finished", dir, first.Name)
	}
	location := Location{Path: GetWeightsPath(runDir, trainingID), RowDecoder: first.Decoder, RowPath: filepath.Join(dir, first.Name)}
	for _, match := range matches {
		location.Seeds = append(location.Seeds, int(match.Seed))
	}
	return location, nil
}

func listRowNames(runs []rundir.Run) []string {
	var names []string
	for _, r := range runs {
		names = append(names, r.Name)
	}
	return slices.Compact(names)
}

// IsRunDir reports whether dir holds an experiment file and a manifest.
func IsRunDir(dir string) bool {
	runDir := &rundir.Reader{Dir: dir}
	return files.Exists(runDir.ExperimentPath()) && files.Exists(filepath.Join(dir, "manifest.json"))
}

package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/slurm"
)

// featureCacheID stands for the feature cache among the identities that a job claims.
const featureCacheID = "features"

// claims maps an identity to the jobs in Slurm's queue that will write it. The queue is what
// excludes other writers: unlike a lock, it is the same from every node, and it knows when a
// job has died.
type claims map[string][]string

func readClaims(ctx context.Context, runDir *rundir.Reader) (claims, error) {
	tasks, err := listUnfinishedTasks(runDir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range tasks {
		names = append(names, t.Name)
	}
	queued, err := slurm.ListQueued(ctx, slices.Compact(names))
	if err != nil {
		return nil, fmt.Errorf("%s: Slurm jobs may still be writing here; if they have all ended, delete %s: %w",
			runDir.Dir, filepath.Join(runDir.Dir, submissionsDir), err)
	}
	claimed := claims{}
	for _, t := range tasks {
		jobID, ok := queued[t.TaskRef]
		if !ok {
			continue
		}
		ids := t.listIDs()
		if len(ids) == 0 {
			ids = []string{featureCacheID}
		}
		for _, id := range ids {
			claimed[id] = append(claimed[id], jobID)
		}
	}
	return claimed, nil
}

// listUnfinishedTasks returns the tasks of the submissions that have work left in this very
// directory. A copy of the directory has none.
func listUnfinishedTasks(runDir *rundir.Reader) (tasks []storedTask, err error) {
	parent := filepath.Join(runDir.Dir, submissionsDir)
	entries, _ := os.ReadDir(parent) // most run directories have none
	for _, entry := range entries {
		s, err := ReadSubmission(filepath.Join(parent, entry.Name()))
		if !entry.IsDir() || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if files.AreSame(s.RunDir, runDir.Dir) && slices.ContainsFunc(s.Tasks, func(t storedTask) bool { return !t.isFinished(runDir) }) {
			tasks = append(tasks, s.Tasks...)
		}
	}
	return tasks, nil
}

// listJobs returns the Slurm jobs that claim any of ids, sorted.
func (c claims) listJobs(ids []string) (jobIDs []string) {
	for _, id := range ids {
		jobIDs = append(jobIDs, c[id]...)
	}
	slices.Sort(jobIDs)
	return slices.Compact(jobIDs)
}

// claimRunDir checks that no Slurm job will write to runDir, and then deletes its temporary files.
func claimRunDir(ctx context.Context, runDir *rundir.Writer) error {
	claimed, err := readClaims(ctx, &runDir.Reader)
	if err != nil {
		return err
	}
	jobIDs := claimed.listJobs(slices.Collect(maps.Keys(claimed)))
	if len(jobIDs) == 0 {
		return runDir.RemoveTempFiles()
	}
	for i, jobID := range jobIDs {
		jobIDs[i], _, _ = strings.Cut(jobID, "_") // the whole array
	}
	return fmt.Errorf("%s: Slurm still has jobs for this run directory; wait for them, or end them with: scancel %s", runDir.Dir, strings.Join(slices.Compact(jobIDs), " "))
}

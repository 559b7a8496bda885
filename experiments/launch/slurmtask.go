package launch

import (
	"context"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
)

// RunSlurmTask does what is left of the task of s at taskIndex, which must be valid.
func (l *Launcher) RunSlurmTask(ctx context.Context, s *Submission, taskIndex int) error {
	stored := s.Tasks[1:] // task 0 warms the cache for all others
	if taskIndex > 0 {
		stored = s.Tasks[taskIndex : taskIndex+1]
	}
	tasks, jobs, err := l.restoreTasks(ctx, stored)
	if err != nil {
		return err
	}
	runDir := rundir.Attach(l.Dir)
	checked, err := l.Checker.CheckJobsOnRankZero(ctx, l.Ranks, jobs, &runDir.Reader)
	if err != nil {
		return err
	}
	if taskIndex == 0 {
		return l.runCacheTask(ctx, runDir, tasks, checked)
	}
	if err := l.Ranks.RunOnRankZero(func() error { return runDir.RemoveTempFilesOf(stored[0].listIDs()...) }); err != nil {
		return err
	}
	status := newTracker(checked, l.Ranks, l.Events)
	if err := l.newExecutor(runDir, status).runTasks(ctx, tasks, l.Checker.Placement, 1); err != nil {
		return err
	}
	return status.summarizeErrors()
}

// restoreTasks plans the rows of stored tasks again, and returns those tasks and their jobs.
func (l *Launcher) restoreTasks(ctx context.Context, stored []storedTask) (tasks []*task, used []*plan.Job, err error) {
	isUsed := map[string]bool{}
	for _, t := range stored {
		for _, view := range t.Views {
			isUsed[view.Row] = true
		}
	}
	subset := *l.Experiment
	subset.Rows = slices.DeleteFunc(slices.Clone(subset.Rows), func(row config.Row) bool { return !isUsed[row.Name] })
	for i := range subset.Rows { // the submitter checked the sweeps, of which a task sees only a part
		subset.Rows[i].Point = nil
	}
	jobs, err := l.planOnAllRanks(ctx, &subset, nil)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range stored {
		t := &task{}
		for _, view := range s.Views {
			w, err := restoreWork(view, jobs)
			if err != nil {
				return nil, nil, err
			}
			t.views = append(t.views, w)
			if !slices.Contains(used, w.job) {
				used = append(used, w.job)
			}
		}
		tasks = append(tasks, t)
	}
	return tasks, used, nil
}

// runCacheTask warms the feature cache. Its failure cancels every other task, so it fails only
// if none can succeed. A failed job's own task meets the error again, and logs it.
func (l *Launcher) runCacheTask(ctx context.Context, runDir *rundir.Writer, tasks []*task, checked []preflight.Result) error {
	for i, result := range checked {
		if result.IsValid() { // a task may have more ranks, and so more memory, than this one
			checked[i].Err = nil
		}
	}
	status := newTracker(checked, l.Ranks, l.Events)
	if err := status.admitJobs(&runDir.Reader); err != nil {
		return err
	}
	l.newExecutor(runDir, status).warmCache(ctx, tasks, func(*plan.Job) bool { return true })
	if status.haveAllFailed() {
		return status.summarizeErrors()
	}
	return ctx.Err()
}

package launch

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/events"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/rundir"
)

// A tracker holds each job's preflight result, and is the only record of its error. It is safe
// for concurrent use.
type tracker struct {
	checked []preflight.Result
	ranks   *ranks.Group
	events  events.Sink

	mu   sync.Mutex
	errs map[*plan.Job]error
}

func newTracker(checked []preflight.Result, group *ranks.Group, sink events.Sink) *tracker {
	t := &tracker{checked: checked, ranks: group, events: sink, errs: map[*plan.Job]error{}}
	for _, result := range checked {
		t.recordError(result.Job, result.Err)
	}
	return t
}

// recordError marks job as failed, unless err is nil.
func (t *tracker) recordError(job *plan.Job, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.errs[job] = err
	}
}

func (t *tracker) getError(job *plan.Job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.errs[job]
}

func (t *tracker) getResult(job *plan.Job) preflight.Result {
	return t.checked[slices.IndexFunc(t.checked, func(r preflight.Result) bool { return r.Job == job })]
}

// listErrors returns the errors in the order of the jobs, each with its job's name.
func (t *tracker) listErrors() (errs []error) {
	for _, result := range t.checked {
		if err := t.getError(result.Job); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", result.Job.Name, err))
		}
	}
	return errs
}

func (t *tracker) haveAllFailed() bool { return len(t.listErrors()) == len(t.checked) }

// summarizeErrors returns the first error with the number of failed jobs, or nil.
func (t *tracker) summarizeErrors() error {
	errs := t.listErrors()
	if len(errs) == 0 || len(t.checked) == 1 {
		return cmp.Or(errs...)
	}
	return fmt.Errorf("%d of %d runs failed; %w", len(errs), len(t.checked), errs[0])
}

// admitJobs returns an error if no job can run or the disk is too small. Otherwise it reports
// the jobs that cannot run.
func (t *tracker) admitJobs(runDir *rundir.Reader) error {
	if t.haveAllFailed() {
		return cmp.Or(t.listErrors()...)
	}
	if err := preflight.CheckFreeDisk(runDir.Dir, preflight.EstimateDisk(runDir, t.checked...)); err != nil {
		return err
	}
	for _, result := range t.checked {
		if result.Err != nil {
			t.events.Logf("%s cannot run: %v", result.Job.Name, result.Err)
		}
	}
	return nil
}

// storeFailure stores whether job has failed, for the table. An error in doing so is only
// reported, as it must not hide the job's own.
func (t *tracker) storeFailure(runDir *rundir.Writer, job *plan.Job) {
	if !t.ranks.IsRankZero() {
		return
	}
	if err := runDir.SetFailed(t.getResult(job).NewManifestEntry(), t.getError(job) != nil); err != nil {
		t.events.Logf("%s: cannot record whether the run failed: %v", job.Name, err)
	}
}

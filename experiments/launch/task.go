package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
)

// work is a subset of one job's stages and evals.
type work struct {
	job    *plan.Job
	stages []int // indices in job.Stages
	evals  []plan.Eval
}

// A task is work whose results no other task writes, so tasks need no lock between them, on
// one machine or several. If it has several views, they are the same work as different jobs
// see it: the first does it, and each scores it with its own scorer.
type task struct {
	views  []work
	parent *task // the task that trains the weights that this one starts from, if any does
}

// broadcastFlag returns rank 0's value. Another node may see the run directory's changes late.
func broadcastFlag(group *ranks.Group, value bool) (bool, error) {
	return ranks.Broadcast(group, func() (bool, error) { return value, nil })
}

// findPendingWork returns all that runDir lacks of a job.
func findPendingWork(runDir *rundir.Writer, job *plan.Job, group *ranks.Group, sink events.Sink) (work, error) {
	trainedCount, err := ranks.Broadcast(group, func() (int, error) { return countTrainedStages(runDir, job, sink) })
	if err != nil {
		return work{}, err
	}
	for i := range trainedCount {
		sink.Logf("%s: trained already", job.GetStageLabel(i))
	}
	pending := work{job: job, stages: data.ListIndices(trainedCount, len(job.Stages))}
	for _, e := range job.Evals {
		isDone, err := broadcastFlag(group, runDir.HasItems(e.ItemsID) && runDir.IsDecoded(e.DecodingID) && runDir.IsScored(e.ScoringID))
		if err != nil {
			return work{}, err
		}
		if !isDone {
			pending.evals = append(pending.evals, e)
		}
	}
	return pending, nil
}

// countTrainedStages returns the number of stages up to the last whose result is usable, and
// marks the later ones as untrained.
func countTrainedStages(runDir *rundir.Writer, job *plan.Job, sink events.Sink) (int, error) {
	isDecoded := !slices.ContainsFunc(job.Evals, func(e plan.Eval) bool { return !runDir.IsDecoded(e.DecodingID) })
	for i, s := range slices.Backward(job.Stages) {
		if !runDir.IsTrained(s.ID) {
			continue
		}
		_, err := checkpoint.Verify(checkpoint.GetWeightsPath(&runDir.Reader, s.ID))
		// Weights may have been deleted to save space. They are trained again only if needed.
		switch isDeleted := errors.Is(err, fs.ErrNotExist); {
		case err == nil, isDeleted && isDecoded && i == len(job.Stages)-1:
			return i + 1, nil
		case errors.Is(err, checkpoint.ErrCorrupt):
			sink.Logf("%s: %v; training it again", job.Name, err)
		case !isDeleted:
			return 0, err
		}
		if err := runDir.MarkUntrained(s.ID); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// partitionWork makes a task of all the work that one set of jobs has in common. Jobs that have
// a stage in common also have those before it, so the tasks form trees. Each follows its parent.
func partitionWork(pending []work) (tasks []*task) {
	users := map[string][]int{} // the indices in pending that need each identity
	addUser := func(id string, i int) { users[id] = slices.Compact(append(users[id], i)) }
	for i, w := range pending {
		for _, index := range w.stages {
			addUser(w.job.Stages[index].ID, i)
		}
		for _, e := range w.evals {
			addUser(e.BaselineID, i) // an intervention stays with the baseline that it reads
		}
	}
	tasksByUsers := map[string]*task{}
	for _, w := range pending {
		var lastTraining *task
		findView := func(id string) (*task, *work) {
			key := fmt.Sprint(users[id])
			t := tasksByUsers[key]
			if t == nil {
				t = &task{parent: lastTraining}
				tasksByUsers[key] = t
				tasks = append(tasks, t)
			}
			if count := len(t.views); count == 0 || t.views[count-1].job != w.job {
				t.views = append(t.views, work{job: w.job})
			}
			return t, &t.views[len(t.views)-1]
		}
		for _, index := range w.stages {
			t, view := findView(w.job.Stages[index].ID)
			view.stages = append(view.stages, index)
			lastTraining = t
		}
		for _, e := range w.evals {
			_, view := findView(e.BaselineID)
			view.evals = append(view.evals, e)
		}
	}
	return tasks
}

package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/cluster"
	"sketchlab/internal/slurm"
)

// SlurmCommand is the first argument with which a Slurm job starts the submitting program. The
// submission's directory and the task's index follow it.
const SlurmCommand = "slurm-job"

// A Receipt lists the jobs that one call has added to Slurm's queue.
type Receipt struct {
	LogDir string // "" if there was nothing to submit
	Jobs   []SlurmJob
}

// A SlurmJob is one queued job, or one element of a job array.
type SlurmJob struct {
	ID          string
	LogFile     string // in [Receipt.LogDir]
	Description string
}

// Submit queues what the run directory lacks and no queued job will write. It downloads every
// input, so the jobs need no network, but leaves them whatever takes time, memory or a GPU.
// After an error, the receipt lists the jobs that were queued before it.
func (l *Launcher) Submit(ctx context.Context, only []string) (Receipt, error) {
	maxArraySize, err := l.checkSlurm(ctx)
	if err != nil {
		return Receipt{}, err
	}
	jobs, err := l.Planner.PlanJobs(ctx, l.Experiment, only)
	if err != nil {
		return Receipt{}, err
	}
	checked, err := l.Checker.CheckInputs(ctx, jobs, &rundir.Reader{Dir: l.Dir})
	if err != nil {
		return Receipt{}, err
	}
	runDir, err := rundir.Create(l.Dir)
	if err != nil {
		return Receipt{}, err
	}
	defer runDir.Close()
	// The queue is read before the results, so that a job that ends meanwhile is seen in both, not in neither.
	claimed, err := readClaims(ctx, &runDir.Reader)
	if err != nil {
		return Receipt{}, err
	}
	status := newTracker(checked, l.Ranks, l.Events)
	tasks, err := l.registerJobs(ctx, runDir, status)
	if err := cmp.Or(err, cmp.Or(status.listErrors()...)); err != nil {
		return Receipt{}, err
	}
	if len(tasks) == 0 {
		l.Events.Logf("nothing is left to do; results are in %s", l.Dir)
	}
	arrays := groupIntoArrays(tasks, claimed, maxArraySize)
	if queuedCount := len(tasks) - len(slices.Concat(arrays...)); queuedCount > 0 {
		l.Events.Logf("in the queue already: %s", units.FormatCount(queuedCount, "task"))
	}
	if len(arrays) == 0 {
		return Receipt{}, nil
	}
	s, err := l.storeSubmission(arrays)
	if err != nil {
		return Receipt{}, err
	}
	err = s.queueArrays(ctx, l.Experiment.Slurm, arrays, claimed)
	return s.receipt, err
}

// checkSlurm returns the cluster's MaxArraySize, if this program can submit the experiment.
func (l *Launcher) checkSlurm(ctx context.Context) (maxArraySize int, err error) {
	if l.Ranks.Size() > 1 {
		return 0, errors.New("--launcher slurm starts the ranks itself; set slurm.ranks, and submit from one process")
	}
	if rankCount := l.Experiment.Slurm.WorldSize(); rankCount > 1 && !cluster.HasMPI {
		return 0, fmt.Errorf("slurm: a task of %d ranks needs a sketchlab that was built with -tags mpi", rankCount)
	}
	if maxArraySize, err = slurm.GetMaxArraySize(ctx); err != nil {
		return 0, fmt.Errorf("--launcher slurm: %w", err)
	}
	if maxArraySize == 0 {
		return 0, errors.New("--launcher slurm: this cluster allows no job arrays: its MaxArraySize is 0")
	}
	return maxArraySize, nil
}

// groupIntoArrays puts the tasks that queued jobs will not do into job arrays, each of tasks
// with the same dependencies. An array follows those that it depends on.
func groupIntoArrays(tasks []*task, claimed claims, maxSize int) (arrays [][]*task) {
	type dependencies struct {
		parent *task
		jobIDs string
	}
	lastArray := map[dependencies]int{}
	for _, t := range tasks {
		ids := serializeTask(t).listIDs()
		if !slices.ContainsFunc(ids, func(id string) bool { return claimed[id] == nil }) {
			continue
		}
		key := dependencies{t.parent, fmt.Sprint(claimed.listJobs(ids))}
		if i, ok := lastArray[key]; ok && len(arrays[i]) < maxSize {
			arrays[i] = append(arrays[i], t)
			continue
		}
		lastArray[key] = len(arrays)
		arrays = append(arrays, []*task{t})
	}
	return arrays
}

// A submitter queues the tasks of a stored submission, in order.
type submitter struct {
	submission  *Submission
	program     string
	environment []string
	receipt     Receipt
}

func (l *Launcher) storeSubmission(arrays [][]*task) (*submitter, error) {
	program, sum, err := identifyProgram()
	if err != nil {
		return nil, err
	}
	s := &Submission{ProgramDigest: sum, Variables: l.References.ListVariables()}
	if s.RunDir, err = filepath.Abs(l.Dir); err != nil {
		return nil, err
	}
	s.Tasks = []storedTask{{TaskRef: slurm.TaskRef{Name: slurm.UniqueName(l.Experiment.Name + "-features")}}}
	for _, array := range arrays {
		name := slurm.UniqueName(l.Experiment.Name)
		for i, t := range array {
			s.Tasks = append(s.Tasks, storedTask{slurm.TaskRef{Name: name, Index: i}, serializeTask(t).Views})
		}
	}
	experimentDigest, err := s.save(storedExperiment{l.References.RedactExperiment(l.Experiment), l.References.ListUnexpanded(), l.Planner.Trust.ListAllowed()})
	if err != nil {
		return nil, err
	}
	// Offline, no job moves to a newer commit, or takes the Hub cache's locks.
	environment := []string{"HF_HUB_OFFLINE=1", digestVariable + "=" + experimentDigest}
	for _, name := range s.Variables {
		environment = append(environment, name+"="+os.Getenv(name))
	}
	return &submitter{submission: s, program: program, environment: environment, receipt: Receipt{LogDir: s.dir}}, nil
}

// queueArrays queues the job that warms the feature cache, and then each array.
func (s *submitter) queueArrays(ctx context.Context, settings config.Slurm, arrays [][]*task, claimed claims) error {
	first := newSlurmJob(settings.WithSingleRank())
	first.AfterAny = claimed[featureCacheID]
	cacheJob, err := s.queueJob(ctx, first, []string{"features"})
	if err != nil {
		return err
	}
	jobIDs := map[*task][]string{}
	for _, array := range arrays {
		job := newSlurmJob(settings)
		job.ArraySize = len(array)
		job.AfterAny = claimed.listJobs(serializeTask(array[0]).listIDs())
		job.AfterOK = cacheJob
		if parent := array[0].parent; jobIDs[parent] != nil {
			job.AfterOK = slices.Concat(cacheJob, jobIDs[parent])
		} else if parent != nil {
			job.AfterOK = slices.Concat(cacheJob, claimed.listJobs(serializeTask(parent).listIDs()))
		}
		var descriptions []string
		for _, t := range array {
			descriptions = append(descriptions, describeTask(t))
		}
		ids, err := s.queueJob(ctx, job, descriptions)
		if err != nil {
			return fmt.Errorf("the jobs listed stay in the queue; submit again for the rest: %w", err)
		}
		for i, t := range array {
			jobIDs[t] = ids[i : i+1]
		}
	}
	return nil
}

// queueJob submits job for the next tasks, one for each description, and returns their IDs.
func (s *submitter) queueJob(ctx context.Context, job slurm.Job, descriptions []string) ([]string, error) {
	job.FirstIndex = len(s.receipt.Jobs)
	job.Name = s.submission.Tasks[job.FirstIndex].Name
	job.LogDir = s.submission.dir
	job.Command = []string{s.program, SlurmCommand, s.submission.dir}
	job.Environment = s.environment
	ids, err := job.Submit(ctx)
	for i, id := range ids {
		s.receipt.Jobs = append(s.receipt.Jobs, SlurmJob{ID: id, LogFile: fmt.Sprintf("%d.log", job.FirstIndex+i), Description: descriptions[i]})
	}
	return ids, err
}

// describeTask names a task's work, and the jobs that it is for.
func describeTask(t *task) string {
	w := t.views[0]
	var names []string
	for _, i := range w.stages {
		names = append(names, w.job.Stages[i].Name)
	}
	for _, e := range w.evals {
		names = append(names, e.Settings.Name)
	}
	label := w.job.Name
	if otherCount := len(t.views) - 1; otherCount > 0 {
		label += " and " + units.FormatCount(otherCount, "other")
	}
	return label + ": " + strings.Join(slices.Compact(names), ", ")
}

// newSlurmJob returns a job with the resources of a [slurm] table.
func newSlurmJob(c config.Slurm) slurm.Job {
	job := slurm.Job{Throttle: c.Throttle, WarningSeconds: c.WarningSeconds(), Options: slices.Clone(c.Options), SrunOptions: c.SrunOptions}
	var gres string
	if c.GPUs > 0 {
		gres = strings.Replace(fmt.Sprintf("gpu:%s:%d", c.GPUType, c.GPUs), "::", ":", 1)
	}
	for _, option := range []struct {
		name  string
		value any
	}{
		{"partition", c.Partition}, {"account", c.Account}, {"qos", c.QOS}, {"time", int(c.Time)}, {"nodes", max(c.Nodes, 1)},
		{"ntasks-per-node", c.RanksPerNode()}, {"cpus-per-task", c.CPUs}, {"mem", c.Memory}, {"gres", gres},
	} {
		if option.value != "" && option.value != 0 {
			job.Options = append(job.Options, fmt.Sprintf("--%s=%v", option.name, option.value))
		}
	}
	if c.WorldSize() > 1 {
		job.SrunOptions = slices.Concat([]string{"--mpi=pmix", "--kill-on-bad-exit=1"}, c.SrunOptions)
	}
	return job
}

package experiments

import (
	"context"
	"fmt"

	"sketchlab/experiments/config"
	"sketchlab/experiments/launch"
	"sketchlab/experiments/preflight"
	"sketchlab/internal/slurm"
)

// Submit queues, as Slurm jobs, whatever the run directory lacks and no queued job will write.
// After an error, the receipt lists the jobs that were queued before it.
//
// Each job starts the calling program with the arguments [launch.SlurmCommand], a submission
// directory and a task index. The program must pass the last two to [RunSlurmTask].
func Submit(ctx context.Context, env Environment, selection Selection) (launch.Receipt, error) {
	s := newSession(env)
	defer s.close()
	e, err := s.loadExperiment(ctx, selection)
	if err != nil {
		return launch.Receipt{}, err
	}
	return s.newLauncher(e, selection.getDir(e), preflight.Placement{}).Submit(ctx, selection.Only)
}

// RunSlurmTask does what is left of one task of the submission in dir. If ctx is canceled, it
// has Slurm requeue the job.
func RunSlurmTask(ctx context.Context, env Environment, dir string, taskIndex int) error {
	slurm.IgnoreRepeatedSignals()
	submission, err := launch.ReadSubmission(dir)
	if err != nil {
		return err
	}
	if taskIndex < 0 || taskIndex >= len(submission.Tasks) {
		return fmt.Errorf("%s has no task %d", dir, taskIndex)
	}
	s := newSession(env)
	defer s.close()
	e, err := submission.LoadExperiment(s.references, s.trust)
	if err != nil {
		return err
	}
	placement, err := s.openDevice(e.Device)
	if err == nil {
		err = s.newLauncher(e, submission.RunDir, placement).RunSlurmTask(ctx, submission, taskIndex)
	}
	if err != nil && ctx.Err() != nil && env.Ranks.IsRankZero() {
		if err := slurm.Requeue(context.WithoutCancel(ctx), e.Slurm.MaxRequeues()); err != nil {
			s.env.Events.Logf("cannot requeue; submit again to continue: %v", err)
		}
	}
	return err
}

// NewSlurmRedactor returns the redactor for the log of a task of the submission in dir.
func NewSlurmRedactor(dir string) (config.Redactor, error) {
	submission, err := launch.ReadSubmission(dir)
	if err != nil {
		return config.Redactor{}, err
	}
	return config.NewRedactor(submission.Variables), nil
}

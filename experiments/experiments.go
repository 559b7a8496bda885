// Package experiments trains, evaluates and compares the variants of an experiment file. It is
// the Go API behind the sketchlab command.
//
// Its functions return values, and report progress to an [events.Sink]; none of them prints.
// Each opens what it needs and closes that before it returns. Plugins run as processes, which
// a [registry.Registry] starts: package [sketchlab/experiments/builtin] returns one in which
// the calling program serves the built-in plugins.
package experiments

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"sketchlab/engine/device"
	"sketchlab/engine/ranks"
	"sketchlab/experiments/check"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/experiments/events"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/results"
	"sketchlab/experiments/rundir"
	"sketchlab/registry"
	"sketchlab/tables"
)

// An Environment is what a caller provides to every function of this package.
type Environment struct {
	// Plugins finds and starts plugins. It is required, and the caller closes it.
	Plugins *registry.Registry
	// Events receives progress. It may be nil.
	Events events.Sink
	// Ranks is nil for one process. Otherwise every rank must make the same call, inside
	// [ranks.Group.RunOnAllRanks], and only rank 0 gets the results.
	Ranks *ranks.Group
	// AllowStoredCommands permits the plugin commands that run directories and checkpoints name.
	AllowStoredCommands bool
}

// A Selection names an experiment, the part of it to work on, and its run directory.
type Selection struct {
	// File is the path of the TOML file.
	File string
	// Overrides are key=value strings that replace keys of the file.
	Overrides []string
	// Only names the variants to work on. The default is all of them.
	Only []string
	// Dir is the run directory. The default is runs/NAME.
	Dir string
}

func (s Selection) getDir(e *config.Experiment) string {
	return cmp.Or(s.Dir, filepath.Join("runs", e.Name))
}

// RunOptions are the options of [Run].
type RunOptions struct {
	// MaxParallel limits the concurrent tasks. The default is as many as fill the cores.
	MaxParallel int
}

// A Result is the outcome of [Run].
type Result struct {
	Dir string
	// Comparison is nil unless a job with an eval has succeeded.
	Comparison *tables.Comparison
}

// Run trains and evaluates whatever the run directory lacks, and compares the variants. A failed
// job does not stop the others, so there may be both a comparison and an error.
func Run(ctx context.Context, env Environment, selection Selection, options RunOptions) (Result, error) {
	if rankCount := env.Ranks.Size(); rankCount > 1 && options.MaxParallel > 1 {
		return Result{}, fmt.Errorf("--jobs: the %d ranks work on one run at a time", rankCount)
	}
	s := newSession(env)
	defer s.close()
	e, err := s.loadExperiment(ctx, selection)
	if err != nil {
		return Result{}, err
	}
	placement, err := s.openDevice(e.Device)
	if err != nil {
		return Result{}, err
	}
	result := Result{Dir: selection.getDir(e)}
	hasScores, runErr := s.newLauncher(e, result.Dir, placement).Run(ctx, selection.Only, options.MaxParallel)
	if !hasScores {
		return result, runErr
	}
	study, err := results.Load(result.Dir)
	if err != nil {
		return result, err
	}
	result.Comparison, err = tables.Compare(study)
	return result, cmp.Or(err, runErr)
}

// CheckOptions are the options of [Check].
type CheckOptions struct {
	// SampleCount is the number of each stage's first training samples to describe.
	SampleCount int
	// RankCount is the number of ranks on one machine to estimate memory for. The default is 1.
	RankCount int
}

// Check reports what [Run] would do, without writing to the run directory. If only some jobs are
// invalid, it returns both a report and the first one's error. A job that merely exceeds this
// machine's resources is not an error, since the file may be meant for another machine.
func Check(ctx context.Context, env Environment, selection Selection, options CheckOptions) (*check.Report, error) {
	s := newSession(env)
	defer s.close()
	e, err := s.loadExperiment(ctx, selection)
	if err != nil {
		return nil, err
	}
	placement := preflight.Placement{RankCount: options.RankCount, LocalRankCount: options.RankCount}
	placement.Device, placement.DeviceErr = device.Select(e.Device)
	runDir := &rundir.Reader{Dir: selection.getDir(e)}
	launcher := s.newLauncher(e, runDir.Dir, placement)
	jobs, err := launcher.Planner.PlanJobs(ctx, e, selection.Only)
	if err != nil {
		return nil, err
	}
	if checkpoint.IsRunDir(runDir.Dir) {
		if runDir, err = rundir.Open(runDir.Dir); err != nil {
			return nil, err
		}
	}
	checked, err := launcher.Checker.CheckJobs(ctx, jobs, runDir)
	if err != nil {
		return nil, err
	}
	var jobErrs []error
	for _, result := range checked {
		if !result.IsValid() {
			jobErrs = append(jobErrs, fmt.Errorf("%s: %w", result.Job.Name, result.Err))
		}
	}
	if len(jobErrs) == len(checked) {
		return nil, cmp.Or(jobErrs...)
	}
	builder := check.Builder{RunDir: runDir, Plugins: launcher.Planner.Plugins, Collators: launcher.Checker.Collators, SampleCount: options.SampleCount}
	report, err := builder.BuildReport(ctx, e, checked, placement)
	return report, cmp.Or(err, cmp.Or(jobErrs...))
}

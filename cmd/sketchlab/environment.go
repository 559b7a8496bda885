package main

import (
	"io"

	"github.com/spf13/cobra"

	"sketchlab/cmd/sketchlab/internal/progress"
	"sketchlab/engine/ranks"
	"sketchlab/experiments"
	"sketchlab/experiments/builtin"
	"sketchlab/internal/cluster"
)

const allowCommandsFlag = "allow-commands"

// addAllowCommandsFlag adds the flag that [runInEnvironment] reads.
func addAllowCommandsFlag(cmd *cobra.Command) {
	cmd.Flags().Bool(allowCommandsFlag, false, "start the plugin commands that a run directory or checkpoint names")
}

// runInEnvironment calls run with the built-in plugins and with progress on stderr. It stops
// the plugins and frees the terminal before it returns.
func runInEnvironment[T any](cmd *cobra.Command, run func(experiments.Environment) (T, error)) (result T, err error) {
	reporter := progress.New(cmd.ErrOrStderr())
	defer reporter.Close()
	r, err := builtin.NewRegistry(cmd.ErrOrStderr())
	if err != nil {
		return result, err
	}
	defer r.Close()
	allowStored, _ := cmd.Flags().GetBool(allowCommandsFlag) // false if cmd lacks the flag
	return run(experiments.Environment{Plugins: r, Events: reporter, AllowStoredCommands: allowStored})
}

// runOnRanks is for a command that mpirun or srun may start several times. Only rank 0 prints,
// and only its exit status can be a failure: a launcher kills the job as soon as one rank fails,
// which might be before rank 0 has printed the error.
func runOnRanks(cmd *cobra.Command, run func(*ranks.Group) error) error {
	group, leave, err := cluster.Join()
	if err != nil {
		return err
	}
	defer leave()
	if !group.IsRankZero() {
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
	}
	err = group.RunOnAllRanks(func() error { return replaceIfInterrupted(cmd.Context(), run(group)) })
	if !group.IsRankZero() {
		return nil
	}
	return err
}

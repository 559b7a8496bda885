package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"sketchlab/engine/ranks"
	"sketchlab/experiments"
	"sketchlab/experiments/launch"
	"sketchlab/tables"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Train and evaluate an experiment, and print its table",
		Long: `Train and evaluate every variant of an experiment, and print the table.

Run again, it resumes and skips what is done. A changed setting or input never
reuses an old result.

Started by mpirun or srun, a build with the tag mpi divides each run among the ranks.`,
	}
	selection := addSelectionFlags(cmd)
	var options experiments.RunOptions
	cmd.Flags().IntVar(&options.MaxParallel, "jobs", 0, "work on up to `N` runs at once (default as many as fill the cores)")
	launcher := cmd.Flags().String("launcher", "local", "where to run: local, or slurm to submit jobs and return")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch hasJobs := cmd.Flags().Changed("jobs"); {
		case *launcher != "local" && *launcher != "slurm":
			return fmt.Errorf("--launcher: unknown launcher %q; expected local or slurm", *launcher)
		case hasJobs && *launcher == "slurm":
			return errors.New("--jobs is for local runs; slurm.throttle limits a cluster's")
		case hasJobs && options.MaxParallel < 1:
			return fmt.Errorf("--jobs must be at least 1, not %d", options.MaxParallel)
		}
		selection.File = args[0]
		return runOnRanks(cmd, func(group *ranks.Group) error {
			if *launcher == "slurm" {
				return submitExperiment(cmd, group, *selection)
			}
			return runExperiment(cmd, group, *selection, options)
		})
	}
	return cmd
}

// addSelectionFlags gives cmd the argument and the flags that select an experiment. The caller
// sets File from the argument.
func addSelectionFlags(cmd *cobra.Command) *experiments.Selection {
	var selection experiments.Selection
	cmd.Args = requireOneArgument("experiment file")
	cmd.Flags().StringVar(&selection.Dir, "out", "", "the run directory, `DIR` (default runs/NAME)")
	cmd.Flags().StringArrayVar(&selection.Only, "only", nil, "work on this `VARIANT` alone; may be repeated")
	cmd.Flags().StringArrayVar(&selection.Overrides, "set", nil, "override a key of the file, as `key=value`; may be repeated")
	addAllowCommandsFlag(cmd)
	return &selection
}

func runExperiment(cmd *cobra.Command, group *ranks.Group, selection experiments.Selection, options experiments.RunOptions) error {
	result, runErr := runInEnvironment(cmd, func(env experiments.Environment) (experiments.Result, error) {
		env.Ranks = group
		return experiments.Run(cmd.Context(), env, selection, options)
	})
	if result.Comparison != nil {
		if err := result.Comparison.Write(cmd.OutOrStdout(), tables.Text); err != nil {
			return err
		}
	}
	if runErr == nil {
		cmd.PrintErrln("results are in", result.Dir)
	}
	return runErr
}

func submitExperiment(cmd *cobra.Command, group *ranks.Group, selection experiments.Selection) error {
	receipt, err := runInEnvironment(cmd, func(env experiments.Environment) (launch.Receipt, error) {
		env.Ranks = group
		return experiments.Submit(cmd.Context(), env, selection)
	})
	for _, job := range receipt.Jobs {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\t%s\t%s\n", job.ID, job.LogFile, job.Description)
	}
	if err == nil && receipt.LogDir != "" {
		cmd.PrintErrf("logs will be in %s; `sketchlab table` shows the results so far\n", receipt.LogDir)
	}
	return err
}

// newSlurmTaskCommand returns the command that a Slurm job runs.
func newSlurmTaskCommand() *cobra.Command {
	return &cobra.Command{
		Use:    launch.SlurmCommand + " SUBMISSION TASK",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			taskIndex, err := strconv.Atoi(args[1])
			if err != nil {
				return err
			}
			// A job's stderr is a log in the run directory.
			redactor, err := experiments.NewSlurmRedactor(args[0])
			if err != nil {
				return err
			}
			cmd.SetErr(redactor.Wrap(cmd.ErrOrStderr()))
			err = runOnRanks(cmd, func(group *ranks.Group) error {
				_, err := runInEnvironment(cmd, func(env experiments.Environment) (any, error) {
					env.Ranks = group
					return nil, experiments.RunSlurmTask(cmd.Context(), env, args[0], taskIndex)
				})
				return err
			})
			if err != nil {
				return errors.New(redactor.Replace(err.Error()))
			}
			return nil
		},
	}
}

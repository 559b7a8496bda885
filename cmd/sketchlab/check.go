package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"sketchlab/experiments"
	"sketchlab/experiments/check"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate an experiment, and say what running it would do",
		Long: `Validate an experiment's file, plugins and data. Print each run, how it differs
from the others, what would be reused, and the memory and disk that it needs.
Nothing is written to the run directory.`,
	}
	selection := addSelectionFlags(cmd)
	var options experiments.CheckOptions
	cmd.Flags().IntVar(&options.SampleCount, "show", 0, "print `N` training samples of each row, with their loss masks")
	cmd.Flags().IntVar(&options.RankCount, "ranks", 1, "estimate the memory for `N` ranks on one machine")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.SampleCount < 0 {
			return fmt.Errorf("--show must be at least 0, not %d", options.SampleCount)
		}
		if options.RankCount < 1 {
			return fmt.Errorf("--ranks must be at least 1, not %d", options.RankCount)
		}
		selection.File = args[0]
		checked, checkErr := runInEnvironment(cmd, func(env experiments.Environment) (*check.Report, error) {
			return experiments.Check(cmd.Context(), env, *selection, options)
		})
		if checked == nil {
			return checkErr
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), checked)
		return cmp.Or(err, checkErr)
	}
	return cmd
}

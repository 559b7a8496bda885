package main

import (
	"github.com/spf13/cobra"

	"sketchlab/experiments/results"
	"sketchlab/tables"
)

func newTableCommand() *cobra.Command {
	var formatName string
	var flags tableFlags
	command := &cobra.Command{
		Use:   "table DIR...",
		Short: "Print the comparison table of one or more run directories",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, dirs []string) error {
			format, err := tables.ParseFormat(formatName)
			if err != nil {
				return err
			}
			study, err := results.Load(dirs...)
			if err != nil {
				return err
			}
			if err := study.Override(flags.options); err != nil {
				return err
			}
			comparison, err := tables.Compare(study)
			if err != nil {
				return err
			}
			if format == tables.CSV { // CSV cannot hold notes
				for _, note := range comparison.Notes {
					command.PrintErrln(note)
				}
			}
			return comparison.Write(command.OutOrStdout(), format)
		},
	}
	command.Flags().StringVar(&formatName, "format", string(tables.Text), "text, markdown, latex, csv or json")
	flags.registerFlags(command)
	return command
}

// tableFlags override the [table] section that a run directory has stored.
type tableFlags struct{ options tables.Options }

func (f *tableFlags) registerFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.options.Baseline, "baseline", "", "compare with this `VARIANT`")
	flags.StringArrayVar(&f.options.Rows, "row", nil, "show this `VARIANT` (repeatable)")
	flags.StringArrayVar(&f.options.Columns, "column", nil, "show this `EVAL`, EVAL/METRIC or EVAL/* (repeatable)")
	flags.StringVar(&f.options.Published, "published", "", "show the published figures in this CSV `FILE`")
}

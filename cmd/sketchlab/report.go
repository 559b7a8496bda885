package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"sketchlab/experiments/results"
	"sketchlab/tables/report"
)

func newReportCommand() *cobra.Command {
	var out string
	var maxItems uint16
	var flags tableFlags
	command := &cobra.Command{
		Use:   "report DIR...",
		Short: "Write one offline HTML file with tables, plots and a browser of items",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, dirs []string) error {
			join, err := results.OpenJoin(dirs...)
			if err != nil {
				return err
			}
			study, err := join.ReadStudy()
			if err != nil {
				return err
			}
			if err := study.Override(flags.options); err != nil {
				return err
			}
			browsers, err := join.ReadBrowsers(int(maxItems))
			if err != nil {
				return err
			}
			var page bytes.Buffer
			if err := report.Write(&page, study, browsers); err != nil {
				return err
			}
			if out == "" {
				out = filepath.Join(dirs[0], "report.html")
			}
			if err := os.WriteFile(out, page.Bytes(), 0o666); err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), out)
			return err
		},
	}
	command.Flags().StringVar(&out, "out", "", "write to this `FILE` (default DIR/report.html)")
	command.Flags().Uint16Var(&maxItems, "items", 2000, "include at most `N` items, over all evals")
	flags.registerFlags(command)
	return command
}

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sketchlab/examples"
)

func newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [EXAMPLE]",
		Short: "Write an example experiment into the current directory",
		Long: "Write an example into the current directory, never over an existing file.\n\n" +
			"Examples: " + strings.Join(examples.Names(), ", ") + ". The default is quickstart.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := "quickstart"
			if len(args) > 0 {
				name = args[0]
			}
			paths, err := examples.Write(name, ".")
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(paths, "\n"))
			return err
		},
	}
}

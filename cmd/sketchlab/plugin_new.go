package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sketchlab/experiments/builtin"
	"sketchlab/internal/scaffold"
	"sketchlab/plugins"
)

func newPluginNewCommand() *cobra.Command {
	var p scaffold.Plugin
	cmd := &cobra.Command{
		Use:   "new KIND NAME",
		Short: "Write a working encoder, loss or decoder to start from",
		Long: "Write the directory sketchlab-KIND-NAME: a small plugin that works, its test, and an experiment\n" +
			"that compares it with a built-in one. KIND is encoder, loss or decoder.",
		Example: "  sketchlab plugin new encoder edges --lang python --sdk ~/src/sketchlab",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			p.Kind, p.Name = plugins.Kind(args[0]), args[1]
			if _, isBuiltin := builtin.Find(args[0] + "/" + args[1]); isBuiltin {
				return fmt.Errorf("%s is the name of a built-in %s, which would hide yours", p.Name, p.Kind)
			}
			if err := p.Write("."); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Next:\n\n  cd %[1]s\n  %s\n", p.DirName(), strings.Join(p.NextCommands(), "\n  "))
			return err
		},
	}
	cmd.Flags().StringVar(&p.Language, "lang", scaffold.Go, "go or python")
	cmd.Flags().StringVar(&p.SDK, "sdk", "", "the checkout of sketchlab to build against, unless you are inside it")
	return cmd
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"sketchlab/experiments/builtin"
	"sketchlab/plugins"
	"sketchlab/registry"
)

func newPluginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "List, write and test encoders, losses and decoders",
		// Without these two, cobra exits with status 0 for an unknown subcommand.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newPluginNewCommand(), newPluginTestCommand(), &cobra.Command{
		Use:   "list",
		Short: "List the plugins that can be found by name, with their options",
		Args:  cobra.NoArgs,
		RunE:  listPlugins,
	}, &cobra.Command{
		Use:   "serve KIND/NAME",
		Short: "Serve a built-in plugin; sketchlab runs this itself",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return servePlugin(args[0]) },
	})
	return cmd
}

func servePlugin(name string) error {
	p, ok := builtin.Find(name)
	if !ok {
		return fmt.Errorf("%q is not the KIND/NAME of a built-in plugin; see sketchlab plugin list", name)
	}
	plugins.Serve(p)
	return nil
}

// listPlugins prints every plugin that works, then fails if any does not.
func listPlugins(cmd *cobra.Command, _ []string) error {
	r, err := builtin.NewRegistry(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer r.Close()
	var failures []error
	for _, entry := range r.List(cmd.Context()) {
		if entry.Err != nil {
			failures = append(failures, entry.Err)
		} else if err := printPlugin(cmd.OutOrStdout(), entry); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

func printPlugin(out io.Writer, e registry.Entry) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s %s (version %s, %s)\n", e.Kind, e.Name, e.Version, cmp.Or(e.Path, "built in"))
	if e.Help != "" {
		fmt.Fprintf(w, "  %s\n", e.Help)
	}
	for _, o := range e.Options {
		help := o.Help
		if len(o.Choices) > 0 {
			help += " (" + strings.Join(o.Choices, " or ") + ")"
		}
		if o.DecodingOnly {
			help += " (decoding only)"
		}
		fmt.Fprintf(w, "    %s = %#v\t%s\n", o.Name, o.Default, help)
	}
	fmt.Fprintln(w)
	return w.Flush()
}

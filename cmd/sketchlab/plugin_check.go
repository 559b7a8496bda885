package main

import (
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"sketchlab/plugins/conformance"
	"sketchlab/registry"
)

func newPluginTestCommand() *cobra.Command {
	var assignments []string
	cmd := &cobra.Command{
		Use:   "test [--set OPTION=VALUE]... COMMAND...",
		Short: "Check that a plugin conforms to the contract, and time it",
		Example: `  sketchlab plugin test ./sketchlab-encoder-edges
  sketchlab plugin test --set delta=0.5 python3 huber.py`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, command []string) error {
			options, err := parseOptions(assignments)
			if err != nil {
				return err
			}
			return testPlugin(cmd, registry.Spec{Command: command, Options: options})
		},
	}
	cmd.Flags().StringArrayVar(&assignments, "set", nil, "give the plugin an option")
	cmd.Flags().SetInterspersed(false) // flags after the command are its own
	return cmd
}

// parseOptions reads each value as TOML. A value that is not TOML is a string.
func parseOptions(assignments []string) (map[string]any, error) {
	options := map[string]any{}
	for _, assignment := range assignments {
		name, text, ok := strings.Cut(assignment, "=")
		if !ok {
			return nil, fmt.Errorf("--set %s: write OPTION=VALUE", assignment)
		}
		var parsed struct{ Value any }
		if _, err := toml.Decode("Value = "+text, &parsed); err != nil {
			parsed.Value = text
		}
		options[name] = parsed.Value
	}
	return options, nil
}

func testPlugin(cmd *cobra.Command, spec registry.Spec) error {
	r := registry.New(registry.Config{Log: cmd.ErrOrStderr()})
	defer r.Close()
	for result := range conformance.Run(cmd.Context(), r, spec) {
		if result.Err != nil {
			fmt.Fprintln(cmd.OutOrStdout(), "FAIL ", result.Check)
			return fmt.Errorf("%s: %w", result.Check, result.Err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "ok   ", strings.TrimSuffix(result.Check+": "+result.Note, ": "))
	}
	return nil
}

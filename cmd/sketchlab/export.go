package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"sketchlab/engine"
	"sketchlab/experiments"
)

var exportTypes = map[string]engine.DType{"float32": engine.F32, "bfloat16": engine.BF16, "float16": engine.F16}

func newExportCommand() *cobra.Command {
	var options experiments.ExportOptions
	var dtype string
	cmd := &cobra.Command{
		Use:   "export RUN DIR",
		Short: "Write a run's model as a Hugging Face checkpoint",
		Long: `Write a run's model to a new or empty directory, as a checkpoint that transformers
loads, or as an adapter for PEFT. RUN is RUN_DIR[/ROW[/SEED]].`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("export takes a run and a directory, and was given %d arguments", len(args))
			}
			var ok bool
			if options.Type, ok = exportTypes[dtype]; !ok {
				return fmt.Errorf("--dtype must be float32, bfloat16 or float16, not %q", dtype)
			}
			warnings, err := runInEnvironment(cmd, func(env experiments.Environment) ([]string, error) {
				return experiments.Export(cmd.Context(), env, args[0], args[1], options)
			})
			for _, warning := range warnings {
				cmd.PrintErrln(warning)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&options.Adapter, "adapter", false, "write only the LoRA adapter, for PEFT")
	cmd.Flags().StringVar(&dtype, "dtype", "float32", "the `TYPE` of the trained tensors: float32, bfloat16 or float16")
	addAllowCommandsFlag(cmd)
	return cmd
}

package main

import (
	"github.com/spf13/cobra"

	"sketchlab/engine/device"
	"sketchlab/engine/weights"
	"sketchlab/experiments"
	"sketchlab/plugins"
	"sketchlab/registry"
)

func newEncodeCommand() *cobra.Command {
	spec := registry.Spec{Kind: plugins.KindEncoder}
	var source, outputPath, deviceName string
	cmd := &cobra.Command{
		Use:   "encode --plugin NAME --source SOURCE --out FILE IMAGE",
		Short: "Write an encoder's features of one image",
		Args:  requireOneArgument("image"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if spec.Device, err = device.Select(deviceName); err != nil {
				return err
			}
			if source != "" {
				spec.Options = map[string]any{"source": source}
			}
			encoded, err := runInEnvironment(cmd, func(env experiments.Environment) (plugins.Features, error) {
				return experiments.Encode(cmd.Context(), env, spec, args[0])
			})
			if err != nil {
				return err
			}
			tensor := weights.FromFloat32s([]int{encoded.Tokens.Rows, encoded.Tokens.Cols}, encoded.Tokens.Data)
			return weights.Write(outputPath, map[string]weights.Tensor{"features": tensor}, nil)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Name, "plugin", "", "the encoder's `NAME`, such as siglip2")
	flags.StringVar(&source, "source", "", "its weights: a `SOURCE` is a directory, a Hub ID or builtin:tiny")
	flags.StringVar(&outputPath, "out", "", "the safetensors `FILE` to write, with the tensor \"features\"")
	flags.StringVar(&deviceName, "device", device.Auto, deviceHelp)
	return requireFlags(cmd, "plugin", "out")
}

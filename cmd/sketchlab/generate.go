package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sketchlab/engine/device"
	"sketchlab/experiments"
)

const deviceHelp = "the `DEVICE`: cpu, cuda, or auto for a GPU if there is one"

func newGenerateCommand() *cobra.Command {
	var q experiments.Question
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "generate --model SOURCE [--image FILE]... --prompt TEXT",
		Short: "Ask a checkpoint or a run one question",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if q.MaxTokens < 1 {
				return fmt.Errorf("--max-tokens must be at least 1, not %d", q.MaxTokens)
			}
			out := cmd.OutOrStdout()
			var writeErr error
			q.OnText = func(text string) {
				if !asJSON && writeErr == nil {
					_, writeErr = io.WriteString(out, text)
				}
			}
			answer, err := runInEnvironment(cmd, func(env experiments.Environment) (experiments.Answer, error) {
				return experiments.Generate(cmd.Context(), env, q)
			})
			if err := errors.Join(err, writeErr); err != nil {
				return err
			}
			if asJSON {
				return printAnswerJSON(out, answer)
			}
			_, err = fmt.Fprintln(out, strings.Join(append([]string{""}, answer.Sketches...), "\nsketch: "))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&q.Model, "model", "", "a `SOURCE`: a directory, a Hub ID, or a run as RUN_DIR[/ROW[/SEED]]")
	flags.StringArrayVar(&q.ImagePaths, "image", nil, "an image `FILE` to put before the text; may be repeated")
	flags.StringVar(&q.Text, "prompt", "", "the question's `TEXT`")
	flags.IntVar(&q.MaxTokens, "max-tokens", 512, "stop after `N` tokens and latent steps")
	flags.StringVar(&q.SketchDir, "sketches", "sketches", "the directory, `DIR`, for the images that the model generates")
	flags.StringVar(&q.Device, "device", device.Auto, deviceHelp)
	flags.BoolVar(&asJSON, "json", false, "print the token IDs, the text, the sketches' files and the timings as JSON")
	addAllowCommandsFlag(cmd)
	return requireFlags(cmd, "model", "prompt")
}

func printAnswerJSON(out io.Writer, answer experiments.Answer) error {
	// A model can generate bytes that are not UTF-8.
	return json.MarshalEncode(jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true)), answer)
}

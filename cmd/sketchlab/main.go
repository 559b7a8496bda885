// Sketchlab trains, evaluates and compares models that reason in latent sketches.
//
// Run "sketchlab help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sketchlab/engine"
)

func main() {
	// Launchers pass SIGUSR1 on to their ranks, and do not follow it with a kill.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGUSR1)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	if err := runCommand(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sketchlab:", joinLines(err))
		os.Exit(1)
	}
}

func runCommand(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = engine.ErrorFromPanic(cause)
		}
	}()
	stop, err := startCPUProfile()
	if err != nil {
		return err
	}
	defer stop()
	root := &cobra.Command{
		Use:           "sketchlab",
		Short:         "Train, evaluate and compare models that reason in latent sketches",
		Version:       getVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newInitCommand(), newCheckCommand(), newRunCommand(), newTableCommand(), newReportCommand(),
		newGenerateCommand(), newExportCommand(), newEncodeCommand(), newPluginCommand(), newSlurmTaskCommand(),
	)
	return replaceIfInterrupted(ctx, root.ExecuteContext(ctx))
}

// profileVariable names a file for a CPU profile of this process, and not of its plugins.
const profileVariable = "SKETCHLAB_CPU_PROFILE"

func startCPUProfile() (stop func(), err error) {
	path := os.Getenv(profileVariable)
	if path == "" {
		return func() {}, nil
	}
	os.Unsetenv(profileVariable)
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", profileVariable, err)
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, pprof.StartCPUProfile(file)
}

// replaceIfInterrupted replaces whatever error an interruption has caused.
func replaceIfInterrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// version is set by the linker in a release.
var version string

func getVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		return build.Main.Version
	}
	return version
}

func joinLines(err error) string {
	var lines []string
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
}

// requireOneArgument accepts exactly one argument, which noun describes.
func requireOneArgument(noun string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, and was given %d", cmd.Name(), noun, len(args))
		}
		return nil
	}
}

// requireFlags makes the named flags of cmd mandatory.
func requireFlags(cmd *cobra.Command, flags ...string) *cobra.Command {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
	return cmd
}

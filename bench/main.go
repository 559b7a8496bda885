// Bench times sketchlab and its baselines alternately, on the same weights and inputs,
// checks that their outputs agree, and compares the measurements with their targets.
//
//	go run ./bench [-python PATH] [-llama DIR] [-run REGEXP]
//
// The script "install" sets up the baselines. Run the benchmark on an idle machine.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
)

// options are the command line's.
type options struct {
	python, llama, sketchlab string
	device, profile          string
	baselineFilter           *regexp.Regexp // nil for the default settings
	sketchlabOnly            bool
	rounds                   int
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.python, "python", cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), "the baselines' Python")
	flag.StringVar(&o.llama, "llama", "", "the `directory` of llama.cpp's programs, if they are not on the PATH")
	flag.StringVar(&o.sketchlab, "sketchlab", "", "the `program` to time; by default it is built from this checkout")
	flag.StringVar(&o.device, "device", "cpu", "cpu or cuda")
	flag.StringVar(&o.profile, "profile", "", "write a CPU profile of sketchlab's last trial to this `file`")
	flag.BoolVar(&o.sketchlabOnly, "product", false, "time sketchlab alone")
	flag.Func("peers", "time the baselines' settings that match this `expression`; . adds those that are rarely the fastest", func(pattern string) (err error) {
		o.baselineFilter, err = regexp.Compile(pattern)
		return err
	})
	flag.IntVar(&o.rounds, "rounds", 1, "trials of each setting; the fastest counts")
	filter := flag.String("run", "", "time the workloads that match this regular expression, and not those with targets on the device")
	list := flag.Bool("list", false, "only name the workloads")
	workloadDir := flag.String("folder", "", "time sketchlab on the workload in this directory, and print JSON")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	selected, err := selectWorkloads(*filter, o.device)
	switch {
	case err != nil:
	case flag.NArg() > 0 || o.rounds < 1:
		err = errors.New("it takes only flags, and at least one round; see -help")
	case *list:
		for _, w := range selected {
			fmt.Println(w.Name)
		}
	case *workloadDir != "":
		stop()
		err = timeSketchlab(*workloadDir, o.profile, os.Stdout)
	default:
		err = compareAll(ctx, o, selected, os.Stdout)
		if *filter == "" && o.device == "cpu" {
			err = errors.Join(err, timePlugins(ctx, o))
		}
	}
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func selectWorkloads(filter, device string) ([]workload, error) {
	if device != "cpu" && device != "cuda" {
		return nil, fmt.Errorf("-device must be cpu or cuda, not %q", device)
	}
	if filter == "" {
		return map[string][]workload{"cpu": cpuWorkloads, "cuda": gpuWorkloads}[device], nil
	}
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return nil, err
	}
	selected := slices.DeleteFunc(listWorkloads(), func(w workload) bool { return !pattern.MatchString(w.Name) || !w.supportsDevice(device) })
	if len(selected) == 0 {
		return nil, fmt.Errorf("no workload for the %s matches %q; -list -run . names them all", device, filter)
	}
	return selected, nil
}

// timePlugins measures the plugin overhead with bench/commands.
func timePlugins(ctx context.Context, o options) error {
	fmt.Println("\nPlugins in a short quickstart. The target of 3% is for the whole one, and excludes their own work.")
	cmd := exec.CommandContext(ctx, "go", "run", "sketchlab/bench/commands", "-run", "^plugins", "-rounds", "1", "-binary", o.sketchlab)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// compareAll reports on each workload when it ends. A failure does not stop the rest.
func compareAll(ctx context.Context, o options, selected []workload, out io.Writer) error {
	b, err := newHarness(o)
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.limits, err = b.measureLimits(ctx); err != nil {
		return fmt.Errorf("measuring the hardware's limits: %w", err)
	}
	fmt.Fprintln(out, b.limits)
	var metrics []metric
	var errs []error
	for _, w := range selected {
		c, err := b.compareWorkload(ctx, w)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			metrics = append(metrics, c.computeMetrics()...)
			err = errors.Join(c.writeReport(out), c.checkOutputs())
		}
		if err != nil {
			log.Printf("%s: %v", w.Name, err)
			errs = append(errs, fmt.Errorf("%s: %w", w.Name, err))
		}
	}
	if len(selected) > 1 {
		fmt.Fprintln(out, "\nAll targets")
		errs = append(errs, reportMetrics(out, metrics))
	}
	return errors.Join(errs...)
}

// Commands times sketchlab's work other than a model's arithmetic: startup,
// loading, tokenizing, images, data files, scoring, tables and the report. Where
// Python has a library for the job it times that too, and checks that both agree.
//
//	go run ./bench/commands [-python PATH] [-run REGEXP] [-rounds N] [-steps N] [-inputs DIR]
//
// Run it in a clone, on an idle machine. It writes 9 GB of inputs, and downloads
// SmolVLM-256M. The Python must have tokenizers, Pillow, torchvision, pyarrow and
// transformers.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
)

func main() {
	log.SetFlags(0)
	var b harness
	flag.StringVar(&b.python, "python", "", "the Python of the baselines; without one, only sketchlab is timed")
	flag.StringVar(&b.binary, "binary", "", "time the commands of this sketchlab, instead of building one")
	flag.IntVar(&b.rounds, "rounds", 2, "trials of each implementation; the fastest counts")
	flag.IntVar(&b.steps, "steps", 100, "shorten the quickstart to this many steps")
	inputs := flag.String("inputs", "", "keep the inputs in this directory, for later runs")
	filter := flag.String("run", "", "time only the jobs that match this regular expression")
	flag.Parse()
	if err := b.run(*inputs, *filter); err != nil {
		log.Fatal("commands: ", err)
	}
}

// A harness holds the programs that are timed, and the directory of their inputs.
type harness struct {
	binary, python, dir string
	rounds, steps       int
}

func (b harness) run(inputs, filter string) error {
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return err
	}
	if inputs == "" {
		if inputs, err = os.MkdirTemp("", "sketchlab-commands"); err != nil {
			return err
		}
		defer os.RemoveAll(inputs)
	}
	b.dir, err = filepath.Abs(inputs)
	if err := errors.Join(err, os.MkdirAll(b.dir, 0o777)); err != nil {
		return err
	}
	if b.binary == "" {
		b.binary = b.path("sketchlab")
		if _, err := runCommand(exec.Command("go", "build", "-o", b.binary, "sketchlab/cmd/sketchlab")); err != nil {
			return err
		}
	}

	table := tablewriter.NewTable(os.Stdout, tablewriter.WithHeaderAutoFormat(tw.Off))
	table.Header("job", "ms", "CPU ms", "baseline", "ms", "÷ sketchlab")
	for _, j := range slices.Concat(b.listStartupJobs(), b.listModelJobs(), b.listTextJobs(), b.listImageJobs(), b.listDataJobs(), b.listResultJobs(), []job{b.newPluginJob(b.steps)}) {
		if !pattern.MatchString(j.name) {
			continue
		}
		row, err := b.measureJob(j)
		if err != nil {
			return fmt.Errorf("%s: %w", j.name, err)
		}
		log.Println(row)
		if err := table.Append(row); err != nil {
			return err
		}
	}
	return table.Render()
}

package main

import (
	"fmt"

	"github.com/rogpeppe/go-internal/testscript"

	"sketchlab/experiments/rundir"
)

// printIdentities implements the script command "identities KIND RUN_DIR". It prints
// the IDs of one kind (training, decoding or scoring) that the manifest lists.
func printIdentities(ts *testscript.TestScript, _ bool, args []string) {
	kind := args[0]
	dir, err := rundir.Open(ts.MkAbs(args[1]))
	ts.Check(err)
	for _, run := range dir.Manifest.Runs {
		if kind == "training" {
			for _, stage := range run.Stages {
				fmt.Fprintln(ts.Stdout(), stage.Training, run.Name, run.Seed, stage.Name)
			}
			continue
		}
		for _, eval := range run.Evals {
			id := eval.Decoding
			if kind == "scoring" {
				id = eval.Scoring
			}
			fmt.Fprintf(ts.Stdout(), "%s %s %d %s/%s\n", id, run.Name, run.Seed, eval.Name, eval.Intervention)
		}
	}
}

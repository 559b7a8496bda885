package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestAuthoringInGo(t *testing.T) { runAuthoring(t, "testdata/authoring/go") }

// runAuthoring runs scripts that act as the author of a plugin does. Each finds the
// checkout at $SDK, and cannot fetch Go modules.
func runAuthoring(t *testing.T, dir string, variables ...string) {
	sdk, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN"} {
		value, err := exec.Command("go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		variables = append(variables, name+"="+strings.TrimSpace(string(value)))
	}
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, variables...)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GOPROXY", "off")
			env.Setenv("SDK", sdk)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"rejected": expectRejection, "compare": runShortExperiment, "edit": replaceInFile},
	})
}

// runShortExperiment implements "compare FILE [FLAG]...", which runs an experiment for a few steps.
func runShortExperiment(ts *testscript.TestScript, _ bool, args []string) {
	baseArgs := "run --set train.steps=3 --set train.batch_size=4 --set eval.limit=4 --set eval.max_tokens=24"
	ts.Check(ts.Exec("sketchlab", append(strings.Fields(baseArgs), args...)...))
}

// replaceInFile FILE OLD NEW replaces a text in a file.
func replaceInFile(ts *testscript.TestScript, _ bool, args []string) {
	before, after, found := strings.Cut(ts.ReadFile(args[0]), args[1])
	if !found {
		ts.Fatalf("%s lacks %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(before+args[2]+after), 0o666))
}

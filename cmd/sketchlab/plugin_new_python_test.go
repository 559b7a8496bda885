//go:build python

package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestAuthoringInPython(t *testing.T) {
	python, err := exec.LookPath(cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"))
	if err != nil {
		t.Fatal(err)
	}
	// Experiments start python3, so that name must lead to the chosen interpreter.
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "python3"), []byte("#!/bin/sh\nexec \"$PYTHON\" \"$@\"\n"), 0o777); err != nil {
		t.Fatal(err)
	}
	path := bin + string(filepath.ListSeparator) + os.Getenv("PATH")
	runAuthoring(t, "testdata/authoring/python", "PYTHON="+python, "PATH="+path)
}

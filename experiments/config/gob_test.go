package config

import (
	"bytes"
	"encoding/gob"
	"testing"
)

// A Slurm submission stores its experiment as a gob.
func TestTaskOptionsRoundTripThroughGob(t *testing.T) {
	writeFiles(t, tinyFile+"data.maze.size = 5\neval = [{name = 'e', source = 'builtin:mazeplanning', maze.sizes = ['6x6']}]\n[train]", "")
	experiment, err := Load("x.toml", nil, &fakeCatalog{})
	if err != nil {
		t.Fatal(err)
	}
	var buffer bytes.Buffer
	if err := gob.NewEncoder(&buffer).Encode(experiment); err != nil {
		t.Fatal(err)
	}
	var decoded Experiment
	if err := gob.NewDecoder(&buffer).Decode(&decoded); err != nil {
		t.Fatal(err)
	}
	expected := `{"maze.cell_pixels" = 8, "maze.size" = 5, "maze.sizes" = ["6x6"]}`
	if actual := Format(map[string]any(decoded.Rows[0].Evals[0].TaskOptions)); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
	if !bytes.Equal(decoded.FormatResolvedFile(), experiment.FormatResolvedFile()) {
		t.Errorf("got\n%s\nexpected\n%s", decoded.FormatResolvedFile(), experiment.FormatResolvedFile())
	}
}

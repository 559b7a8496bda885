package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"sketchlab/experiments/builtin"
	"sketchlab/experiments/config"
	"sketchlab/experiments/intervention"
	"sketchlab/plugins"
	"sketchlab/registry"
	"sketchlab/tables"
)

// An offlineCatalog knows the built-in plugins, and accepts any model name.
type offlineCatalog struct {
	t *testing.T
	*registry.Registry
}

func (c offlineCatalog) Describe(spec registry.Spec) (plugins.Info, error) {
	return c.Registry.Describe(c.t.Context(), spec)
}

func (offlineCatalog) Inspect(model string) (config.ModelInfo, error) {
	return config.ModelInfo{Base: model}, nil
}

// Method asks the decoder in this process, as starting it might fetch its weights.
func (offlineCatalog) Method(p config.Plugin) (plugins.Method, error) {
	plugin, _ := builtin.Find("decoder/" + p.Name)
	decoder, err := plugin.New(p.Options)
	if err != nil {
		return plugins.Method{}, err
	}
	return decoder.(plugins.Decoder).Method(), nil
}

func (offlineCatalog) Interventions() []string { return intervention.ListNames() }

func TestExamplesLoad(t *testing.T) {
	r, err := builtin.NewRegistry(io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var paths []string
	err = filepath.WalkDir("../../examples", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "plugins" { // their programs must be built first, as their own tests do
			return fs.SkipDir
		}
		if filepath.Ext(path) != ".toml" {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllSubmatch(text, -1) {
			t.Setenv(string(match[1]), "/data")
		}
		if filepath.Base(path) != "base.toml" {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d examples: %v", len(paths), err)
	}
	for _, path := range paths {
		e, err := config.Load(path, nil, offlineCatalog{t, r})
		if err != nil {
			t.Error(err)
			continue
		}
		for _, row := range e.Rows {
			for _, eval := range row.Evals {
				published := func(f tables.PublishedResult) bool { return f.Variant == row.Name && f.Eval == eval.Name }
				// Latent Sketchpad's results for 6x6 mazes are not available.
				if len(e.Published) > 0 && eval.Name != "6x6" && !slices.ContainsFunc(e.Published, published) {
					t.Errorf("%s: no published result matches %s on %s", path, row.Name, eval.Name)
				}
			}
		}
	}
}

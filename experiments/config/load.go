// Package config defines the schema of an experiment file, and resolves a file into
// the rows of a comparison table, each with complete settings.
//
// A row's keys are merged from layers: the defaults, the extended files, the file, the
// variant, its point of the sweep, a stage's own keys, and --set. An error names the
// file and the key that caused it.
//
// The JSON of the structs with `json` tags is hashed into IDs or stored in checkpoints.
// Changing such a tag, or the order of the fields, invalidates existing run directories.
package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
	"sketchlab/plugins"
	"sketchlab/registry"
	"sketchlab/tables"
)

// A Catalog describes the plugins, models and interventions that a file may name.
type Catalog interface {
	Describe(registry.Spec) (plugins.Info, error)
	Inspect(model string) (ModelInfo, error)
	Method(decoder Plugin) (plugins.Method, error)
	// Interventions returns the names that eval.interventions may list.
	Interventions() []string
}

// An Author classifies who may have written a key.
type Author = tree.Author

// The authors of keys.
const (
	ByCheckpoint   = tree.ByCheckpoint   // a default, such as one from model.source
	ByResolvedFile = tree.ByResolvedFile // a run directory's experiment.toml
	ByUser         = tree.ByUser         // any other file, or --set
)

// Hooks connect the loader to its caller. Each may be nil.
type Hooks struct {
	// References records the environment variables that the experiment refers to.
	References *References
	// Authorize is called before a command is started or passed to Slurm.
	Authorize func(command []string, author Author) error
	// Warn is called for a key that is valid but ignored.
	Warn func(error)
}

var (
	experimentKeys = tree.ListKeys[Experiment]()
	settingsKeys   = tree.ListKeys[Settings]()
	merger         = overlay.Merger{EvalKeys: tree.ListKeys[Eval]()}
)

// Load reads an experiment file and applies overrides, the key=value arguments of --set.
func Load(path string, overrides []string, catalog Catalog) (*Experiment, error) {
	return LoadWithHooks(path, overrides, catalog, Hooks{})
}

// LoadWithHooks is [Load] for a caller that starts plugins and stores results.
func LoadWithHooks(path string, overrides []string, catalog Catalog, hooks Hooks) (*Experiment, error) {
	variables := cmp.Or(hooks.References, NewReferences()).record
	file, err := merger.ReadFile(path, slices.Concat(settingsKeys, experimentKeys, []string{"extends", "variant", "stage", "sweep"}), variables)
	if err != nil {
		return nil, err
	}
	overrideTable, err := tree.ParseOverrides(overrides, variables)
	if err != nil {
		return nil, err
	}
	if err := overrideTable.ValidateKeys(slices.Concat(settingsKeys, experimentKeys, []string{"stage", "sweep"})); err != nil {
		return nil, err
	}
	runPass := func(inspectsModels bool) (*Experiment, error) {
		l := &loader{
			catalog: catalog, hooks: hooks, inspectsModels: inspectsModels,
			path: path, file: file, overrides: overrideTable, usedKeys: map[tree.Origin]bool{},
		}
		return l.resolveExperiment()
	}
	// Inspecting a model may download it, so a first pass finds the errors that need no model.
	if _, err := runPass(false); err != nil {
		return nil, err
	}
	return runPass(true)
}

// A loader is one pass over one file.
type loader struct {
	catalog         Catalog
	hooks           Hooks
	inspectsModels  bool // whether to query the catalog for models and methods
	path            string
	file, overrides *tree.Node

	usedKeys          map[tree.Origin]bool // the conditional keys and shared options that some row uses
	undeclaredOptions []undeclaredOption   // the shared options that some plugin does not declare
	unusedKeys        []unusedKey          // the conditional keys that some row does not use
	warnings          []string
}

func (l *loader) authorizeCommand(command []string, origin tree.Origin) error {
	if l.hooks.Authorize == nil {
		return nil
	}
	err := l.hooks.Authorize(command, origin.Author)
	switch {
	case err == nil:
		return nil
	case origin.IsDefault():
		return fmt.Errorf("%s: model.source: %s: %w", l.path, origin.Key, err)
	}
	return origin.Errorf("%w", err)
}

func (l *loader) resolveExperiment() (*Experiment, error) {
	rowKeys := slices.Concat(settingsKeys, []string{"stage"})
	root, err := merger.Merge(l.file.WithoutKeys(rowKeys...), overlay.Layer{Table: l.overrides.WithoutKeys(rowKeys...)})
	if err != nil {
		return nil, err
	}
	e := &Experiment{Name: strings.TrimSuffix(filepath.Base(l.path), filepath.Ext(l.path)), Device: "auto", Cache: Cache{MaxGB: 20}}
	if err := tree.Decode(root.WithoutKeys("variant", "sweep"), e); err != nil {
		return nil, err
	}
	if name := root.Get("name"); name != nil && (name.ValidateName() != nil || !filepath.IsLocal(e.Name) || strings.ContainsAny(e.Name, `/\`)) {
		return nil, name.Errorf("must be a valid directory name, not %q", e.Name)
	}
	// Options such as --task-prolog make Slurm run a program.
	if len(e.Slurm.Options) > 0 {
		err = l.authorizeCommand(e.Slurm.Options, root.Get("slurm", "options").Origin)
	}
	if err == nil && len(e.Slurm.SrunOptions) > 0 {
		err = l.authorizeCommand(e.Slurm.SrunOptions, root.Get("slurm", "srun_options").Origin)
	}
	if err != nil {
		return nil, err
	}
	if e.Cache.Dir == "" {
		userCacheDir, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%s: cache.dir: set it, as %w", l.path, err)
		}
		e.Cache.Dir = filepath.Join(userCacheDir, "sketchlab", "features")
	}
	if e.Rows, err = l.resolveVariants(e.Name, root.Get("variant"), root.Get("sweep")); err != nil {
		return nil, err
	}
	if err := cmp.Or(l.validateSharedOptions(), l.validateKeysAreUsed(), l.validateDurationOverride(e.Rows)); err != nil {
		return nil, err
	}
	return e, l.resolveTableOptions(e, root)
}

// resolveTableOptions reads the published results, and validates the names in [table].
func (l *loader) resolveTableOptions(e *Experiment, root *tree.Node) (err error) {
	table := root.Get("table")
	if e.Table.Published != "" {
		if e.Published, err = tables.ReadPublished(e.Table.Published); err != nil {
			return table.Get("published").Errorf("%w", err)
		}
	}
	var rowNames, evalNames []string
	for _, row := range e.Rows {
		rowNames = append(rowNames, row.Variant, row.Name)
		for _, eval := range row.Evals {
			evalNames = append(evalNames, eval.Name)
		}
	}
	// An extended file's baseline is dropped if its variants were replaced.
	baseline := table.Get("baseline")
	variants := root.Get("variant")
	if baseline != nil && variants != nil {
		isInherited := !slices.Contains([]string{l.path, l.overrides.Origin.Source, variants.Origin.Source}, baseline.Origin.Source)
		if isInherited && !slices.Contains(rowNames, baseline.GetString()) {
			e.Table.Baseline = ""
		}
	}
	validateReference := func(key, name, kind string, valid []string) error {
		if name == "" || slices.Contains(valid, name) {
			return nil
		}
		slices.Sort(valid)
		return table.Get(key).Errorf("no %s is called %q%s", kind, name, tree.FormatSuggestion(name, slices.Compact(valid)))
	}
	return cmp.Or(
		validateReference("baseline", e.Table.Baseline, "variant", rowNames),
		validateReference("choose_by", e.Table.ChooseBy, "eval", evalNames))
}

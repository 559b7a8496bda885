package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sketchlab/engine/device"
	"sketchlab/plugins"
)

// pathVariable lists the directories that are searched before PATH.
const pathVariable = "SKETCHLAB_PLUGIN_PATH"

// A program is a plugin's resolved command and its execution settings.
type program struct {
	kind    plugins.Kind
	name    string
	argv    []string
	builtin *plugins.Info // nil if the plugin is external
	sha256  string
	timeout time.Duration
	device  device.Device
}

func (p program) String() string { return cmp.Or(string(p.kind), "plugin") + " " + p.name }

// wrapError prefixes err with the plugin's kind and name.
func (p program) wrapError(err error) error { return fmt.Errorf("%s: %w", p, err) }

// verifyChecksum rejects an executable whose hash differs from p.sha256. It always reads the
// file, whereas package digest caches hashes by size and modification time.
func (p program) verifyChecksum() error {
	if p.sha256 == "" {
		return nil
	}
	f, err := os.Open(p.argv[0])
	if err != nil {
		return err
	}
	defer f.Close()
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return err
	}
	if sum := fmt.Sprintf("%x", h.Sum(nil)); !strings.EqualFold(sum, p.sha256) {
		return fmt.Errorf("%s was not started: its sha256 is %s, not the pinned %q", p.argv[0], sum, p.sha256)
	}
	return nil
}

func (r *Registry) resolveProgram(spec Spec) (program, error) {
	p, err := r.findProgram(spec)
	if err != nil {
		return program{}, err
	}
	if p.builtin != nil && spec.SHA256 != "" {
		return program{}, p.wrapError(errors.New("sha256 pins an external program, and this plugin is built in"))
	}
	p.sha256, p.timeout, p.device = spec.SHA256, spec.Timeout, spec.Device
	return p, nil
}

func (r *Registry) findProgram(spec Spec) (program, error) {
	if len(spec.Command) > 0 {
		return findCommand(spec)
	}
	for _, p := range r.listBuiltins(spec.Kind) { // avoids listing every directory on PATH
		if p.name == spec.Name {
			return p, nil
		}
	}
	var names []string
	for _, p := range r.listPrograms(spec.Kind) {
		if p.name == spec.Name {
			return p, nil
		}
		names = append(names, p.name)
	}
	return program{}, fmt.Errorf("no %s %q among the built-in plugins, nor an executable %s on %s (%q) or PATH; %s",
		spec.Kind, spec.Name, formatExecutablePrefix(spec.Kind)+spec.Name, pathVariable, os.Getenv(pathVariable), suggestName(spec.Name, names))
}

// findCommand resolves the executable of spec.Command.
func findCommand(spec Spec) (program, error) {
	p := program{kind: spec.Kind, name: spec.Name}
	if p.name == "" {
		p.name = fmt.Sprintf("%q", strings.Join(spec.Command, " "))
	}
	path, err := exec.LookPath(spec.Command[0])
	if err != nil {
		return program{}, p.wrapError(fmt.Errorf("cannot run %q: %w", spec.Command[0], errors.Unwrap(err)))
	}
	p.argv = append([]string{path}, spec.Command[1:]...)
	return p, nil
}

// formatExecutablePrefix returns the prefix of the executable names of one kind of plugin.
func formatExecutablePrefix(kind plugins.Kind) string { return "sketchlab-" + string(kind) + "-" }

func (r *Registry) listBuiltins(kind plugins.Kind) (found []program) {
	for _, info := range r.config.Builtins {
		if info.Kind == kind {
			argv := append(slices.Clone(r.config.BuiltinCommand), string(kind)+"/"+info.Name)
			found = append(found, program{kind: kind, name: info.Name, argv: argv, builtin: &info})
		}
	}
	return found
}

// listPrograms returns the plugins of one kind. For duplicate names, built-in plugins take
// precedence, then SKETCHLAB_PLUGIN_PATH, then PATH.
func (r *Registry) listPrograms(kind plugins.Kind) []program {
	found := r.listBuiltins(kind)
	for _, dir := range listSearchDirs() {
		entries, _ := os.ReadDir(dir) // as in a shell, an unreadable directory is skipped
		for _, entry := range entries {
			name, ok := strings.CutPrefix(entry.Name(), formatExecutablePrefix(kind))
			if !ok || slices.ContainsFunc(found, func(p program) bool { return p.name == name }) {
				continue
			}
			if path, err := exec.LookPath(filepath.Join(dir, entry.Name())); err == nil {
				found = append(found, program{kind: kind, name: name, argv: []string{path}})
			}
		}
	}
	return found
}

// listSearchDirs returns the absolute directories to search. Like package exec, it ignores
// relative entries of PATH, which would run programs from the working directory.
func listSearchDirs() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv(pathVariable)) {
		if abs, err := filepath.Abs(dir); err == nil && dir != "" {
			dirs = append(dirs, abs)
		}
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// An Entry is a plugin that can be found by its name.
type Entry struct {
	plugins.Info
	// Path is the executable, or empty if the plugin is built in.
	Path string
	// Err is the error of the describe call. If it is set, Info has only Kind and Name.
	Err error
}

// List returns every plugin that can be found by its name, kind by kind.
func (r *Registry) List(ctx context.Context) []Entry {
	var entries []Entry
	for _, kind := range []plugins.Kind{plugins.KindEncoder, plugins.KindLoss, plugins.KindDecoder} {
		for _, p := range r.listPrograms(kind) {
			var e Entry
			if p.builtin == nil {
				e.Path = p.argv[0]
			}
			e.Info, e.Err = r.Describe(ctx, Spec{Kind: kind, Name: p.name})
			e.Kind, e.Name = kind, p.name // the lookup name, which may differ from the reported one
			entries = append(entries, e)
		}
	}
	return entries
}

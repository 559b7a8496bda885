// Package scaffold writes a new plugin's directory: a small plugin that works, its
// test, and an experiment that compares it with a built-in one.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"text/template"

	"sketchlab/plugins"
)

//go:embed templates
var templates embed.FS

// The languages that a plugin can be written in.
const (
	Go     = "go"
	Python = "python"
)

// A Plugin specifies the plugin to generate.
type Plugin struct {
	Kind     plugins.Kind
	Name     string
	Language string
	// SDK is the checkout to build against. If it is empty, the new directory must
	// lie inside one.
	SDK string
}

// validName matches names that are valid in a file name, a Go module path and a string
// literal.
var validName = regexp.MustCompile(`^[a-z][a-z0-9]*([-_][a-z0-9]+)*$`)

// DirName returns the name of the plugin's directory, and of its program in Go.
func (p Plugin) DirName() string { return "sketchlab-" + string(p.Kind) + "-" + p.Name }

// NextCommands returns the commands that test the plugin and run its experiment.
func (p Plugin) NextCommands() []string {
	if p.Language == Go {
		return []string{"go test", "go build", "sketchlab run compare.toml"}
	}
	return []string{"python3 -m venv .venv", ". .venv/bin/activate", "pip install -r requirements.txt", "pytest", "sketchlab run compare.toml"}
}

// Write creates the plugin's directory inside parent. It fails if that path exists.
func (p Plugin) Write(parent string) error {
	if err := p.validate(); err != nil {
		return err
	}
	sdk, err := findCheckout(p.SDK, parent)
	if err != nil {
		return err
	}
	files, err := p.renderFiles(sdk)
	if err != nil {
		return err
	}
	dir := filepath.Join(parent, p.DirName())
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already and was not modified", dir)
	} else if err != nil {
		return err
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
	}
	return nil
}

func (p Plugin) validate() error {
	switch {
	case p.Kind != plugins.KindEncoder && p.Kind != plugins.KindLoss && p.Kind != plugins.KindDecoder:
		return fmt.Errorf("the kind of a plugin is encoder, loss or decoder, not %q", p.Kind)
	case !validName.MatchString(p.Name):
		return fmt.Errorf("the name %q must be lowercase letters and digits, start with a letter, and join its words with - or _", p.Name)
	case p.Language != Go && p.Language != Python:
		return fmt.Errorf("--lang is go or python, not %q", p.Language)
	}
	return nil
}

// renderFiles returns the directory's contents by name.
func (p Plugin) renderFiles(sdk checkout) (renderFiles map[string][]byte, err error) {
	kind := string(p.Kind)
	sources := map[string]string{"README.md": "README.md", "compare.toml": "compare.toml", ".gitignore": "gitignore"}
	if p.Language == Go {
		sources["main.go"] = "go/" + kind
		sources["main_test.go"] = "go/test"
		if renderFiles, err = sdk.generateModuleFiles(p.DirName()); err != nil {
			return nil, err
		}
	} else {
		// The file is not named after the plugin, which could shadow a module that it imports.
		sources[kind+".py"] = "python/" + kind
		sources["test_"+kind+".py"] = "python/test"
		// Unlike a path, a URL needs no quoting.
		address := url.URL{Scheme: "file", Path: filepath.Join(sdk.dir, "plugins", "python")}
		renderFiles = map[string][]byte{"requirements.txt": []byte(address.String() + "\npytest\n")}
	}
	for name, source := range sources {
		var text bytes.Buffer
		if err := template.Must(template.ParseFS(templates, "templates/"+source+".tmpl")).Execute(&text, p); err != nil {
			return nil, err
		}
		renderFiles[name] = text.Bytes()
	}
	return renderFiles, nil
}

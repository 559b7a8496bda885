// Package examples holds the experiment files that come with sketchlab.
package examples

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/internal/suggest"
)

//go:embed *.toml paper
var files embed.FS

// Names lists the examples. Each is one experiment file, or a directory of them.
func Names() []string {
	entries, _ := files.ReadDir(".")
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".toml"))
	}
	return names
}

// Write copies an example into dir and returns the paths that it wrote. It
// writes nothing if one of them exists.
func Write(name, dir string) ([]string, error) {
	root := strings.TrimSuffix(name, ".toml")
	if !slices.Contains(Names(), root) {
		if nearest := suggest.FindNearest(root, Names()); nearest != "" {
			return nil, fmt.Errorf("unknown example %q; did you mean %q?", name, nearest)
		}
		return nil, fmt.Errorf("unknown example %q; choose from %s", name, strings.Join(Names(), ", "))
	}
	if _, err := fs.Stat(files, root); err != nil {
		root += ".toml"
	}
	var sources, paths []string
	err := fs.WalkDir(files, root, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := filepath.Join(dir, source)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists already and was not modified", path)
		}
		sources, paths = append(sources, source), append(paths, path)
		return nil
	})
	for i := 0; err == nil && i < len(paths); i++ {
		err = copyFile(paths[i], sources[i])
	}
	return paths, err
}

func copyFile(path, source string) error {
	data, err := files.ReadFile(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

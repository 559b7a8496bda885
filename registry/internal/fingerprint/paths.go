package fingerprint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sketchlab/engine/digest"
	"sketchlab/plugins"
)

// ignoredEntries are the names of files and directories that tools create beside a user's
// files.
var ignoredEntries = []string{".git", ".cache", ".DS_Store", "__pycache__"}

// A PathSnapshot is the state of the files and directories that a plugin's path
// options name.
type PathSnapshot struct {
	Hashes  map[string]string      // by option name
	files   []string               // the regular files
	stats   map[string]fs.FileInfo // by path, of files and directories
	checked time.Time
}

// SnapshotPaths hashes each path option that names an existing file or directory.
// Any other value may be a Hub id.
func SnapshotPaths(info plugins.Info, options plugins.Options) (*PathSnapshot, error) {
	s := &PathSnapshot{Hashes: map[string]string{}, stats: map[string]fs.FileInfo{}, checked: time.Now()}
	for _, o := range info.Options {
		root, isString := options[o.Name].(string)
		if !isString || !isPathOption(o) {
			continue
		}
		if err := s.addOption(o.Name, root); err != nil {
			return nil, fmt.Errorf("hashing the content of option %s: %w", o.Name, err)
		}
	}
	return s, nil
}

func (s *PathSnapshot) addOption(name, root string) error {
	start := len(s.files)
	if err := s.walk(root, nil); err != nil || s.stats[root] == nil {
		return err
	}
	files := s.files[start:]
	content, err := digest.HashFiles(files...)
	if err != nil {
		return err
	}
	h := sha256.New()
	fmt.Fprintln(h, content)
	for _, file := range files {
		relative, err := filepath.Rel(root, file)
		if err != nil {
			return err
		}
		fmt.Fprintf(h, "%q\n", relative)
	}
	s.Hashes[name] = fmt.Sprintf("%x", h.Sum(nil))
	return nil
}

// walk adds path and its descendants in lexical order. It follows symbolic links,
// of which a Hub snapshot consists, except those that point to one of ancestors.
func (s *PathSnapshot) walk(path string, ancestors []fs.FileInfo) error {
	stat, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		return nil
	case err != nil:
		return err
	case stat.Mode().IsRegular():
		s.files = append(s.files, path)
		s.stats[path] = stat
		return nil
	case !stat.IsDir(), len(ancestors) > 0 && isRunDirectory(path):
		return nil
	case slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, stat) }):
		return nil
	}
	s.stats[path] = stat
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(ignoredEntries, entry.Name()) {
			continue
		}
		if err := s.walk(filepath.Join(path, entry.Name()), append(ancestors, stat)); err != nil {
			return err
		}
	}
	return nil
}

// isRunDirectory reports whether dir holds a run's results, which are no input
// even if a path option names a directory above them.
func isRunDirectory(dir string) bool {
	_, manifestErr := os.Stat(filepath.Join(dir, "manifest.json"))
	_, experimentErr := os.Stat(filepath.Join(dir, "experiment.toml"))
	return manifestErr == nil && experimentErr == nil
}

// IsOutdated reports whether a file or directory has been written since the
// snapshot. From 256 paths on, checks are spaced out to bound their cost.
func (s *PathSnapshot) IsOutdated() bool {
	if time.Since(s.checked) < time.Duration(len(s.stats)/256)*10*time.Millisecond {
		return false
	}
	s.checked = time.Now()
	for path, before := range s.stats {
		after, err := os.Stat(path)
		if err != nil || !os.SameFile(before, after) || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
			return true
		}
	}
	return false
}

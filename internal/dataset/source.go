package dataset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/engine/hub"
)

var imageExtensions = []string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"}

// sourceFiles lists a source's data files of one layout.
type sourceFiles struct {
	layout  layout
	root    string
	names   []string        // slash-separated and relative to root; a single "" if root is the file
	subsets map[string]bool // including the excluded ones
}

// findTrainingFiles returns the files of the first training layout that source has.
func findTrainingFiles(ctx context.Context, source string, exclude []string, progress hub.Progress) (sourceFiles, error) {
	subsets := map[string]bool{}
	candidates := listTrainingLayouts()
	for _, candidate := range candidates {
		found := sourceFiles{layout: candidate, subsets: subsets}
		if err := found.fetchFiles(ctx, source, exclude, progress); err != nil || len(found.names) > 0 {
			return found, err
		}
	}
	if len(exclude) > 0 {
		return sourceFiles{}, fmt.Errorf("%s has no %s file outside the excluded subsets %q", source, formatExtensions(candidates), exclude)
	}
	return sourceFiles{}, fmt.Errorf("%s is no %s file, and holds none", source, formatExtensions(candidates))
}

// getSubset returns the subset of a file, given its slash-separated path in its source.
func getSubset(file string) string {
	if directory := path.Dir(file); directory != "." {
		return directory
	}
	return file
}

func (s *sourceFiles) resolvePaths(names []string) (paths []string) {
	for _, name := range names {
		if name == "" {
			return []string{s.root}
		}
		paths = append(paths, filepath.Join(s.root, name))
	}
	return paths
}

// fetchFiles sets root and names, and adds to subsets. From the Hub it downloads the data
// files outside the excluded subsets, with the images that they may refer to.
func (s *sourceFiles) fetchFiles(ctx context.Context, source string, exclude []string, progress hub.Progress) (err error) {
	isIncluded := func(file string) bool {
		return !slices.ContainsFunc(exclude, func(part string) bool { return strings.Contains(getSubset(file), part) })
	}
	var isListed, hasMatch bool
	selectDataFile := func(file string) bool {
		isListed = true
		if !hasExtension(file, s.layout.extensions) {
			return false
		}
		s.subsets[getSubset(file)] = true
		hasMatch = hasMatch || isIncluded(file)
		return isIncluded(file)
	}
	s.root, err = hub.Dataset(ctx, source, selectDataFile, progress)
	if isListed && !hasMatch {
		return nil
	}
	if err == nil && s.layout.referencesImageFiles {
		s.root, err = hub.Dataset(ctx, source, func(file string) bool {
			return selectDataFile(file) || isIncluded(file) && hasExtension(file, imageExtensions)
		}, progress)
	}
	if err != nil {
		return err
	}
	if info, err := os.Stat(s.root); err != nil || info.IsDir() {
		s.names, err = walkFiles(s.root, "", selectDataFile)
		return err
	}
	if hasExtension(s.root, s.layout.extensions) {
		s.names = []string{""}
	}
	return nil
}

// walkFiles returns the names, relative to root, of the files below directory that accept
// selects. Unlike filepath.WalkDir, it follows symbolic links to directories.
func walkFiles(root, directory string, accept func(name string) bool) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(root, directory))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := path.Join(directory, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case err != nil && !errors.Is(err, os.ErrNotExist):
			return nil, err
		case err == nil && info.IsDir():
			nested, err := walkFiles(root, name, accept)
			if err != nil {
				return nil, err
			}
			names = append(names, nested...)
		case accept(name):
			names = append(names, name)
		}
	}
	return names, nil
}

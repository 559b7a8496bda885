package overlay

import (
	"os"
	"slices"

	"sketchlab/experiments/config/internal/envvar"
	"sketchlab/experiments/config/internal/tree"
)

// ReadFile returns a file merged over the files that it extends. Each may have only
// validKeys at its top level.
func (m Merger) ReadFile(path string, validKeys []string, variables *envvar.Record) (*tree.Node, error) {
	var files []*tree.Node
	var visited []os.FileInfo
	for {
		file, err := tree.ParseFile(path, variables)
		if err != nil {
			return nil, err
		}
		if err := file.ValidateKeys(validKeys); err != nil {
			return nil, err
		}
		files = append(files, file)
		extends := file.Get("extends")
		if extends == nil {
			break
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		visited = append(visited, info)
		if path, err = resolveParent(extends, visited); err != nil {
			return nil, err
		}
	}
	var layers []Layer
	for _, file := range slices.Backward(files) {
		layers = append(layers, Layer{Table: file.WithoutKeys("extends")})
	}
	return m.Merge(nil, layers...)
}

// resolveParent returns the path in the key extends, which must be none of the visited files.
func resolveParent(extends *tree.Node, visited []os.FileInfo) (string, error) {
	path, err := extends.ResolvePath()
	if err != nil {
		return "", err
	}
	parent, err := os.Stat(path)
	if err != nil {
		return "", extends.Errorf("%w", err)
	}
	if slices.ContainsFunc(visited, func(info os.FileInfo) bool { return os.SameFile(info, parent) }) {
		return "", extends.Errorf("%s makes a cycle: a file cannot extend itself", extends.GetString())
	}
	return path, nil
}

package tree

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sketchlab/experiments/config/internal/envvar"
)

var hubIDPattern = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(@\S+)?$`)

func (o Origin) makeAbsolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(o.Dir, path)
}

// ResolvePath returns the absolute path that a string names, or "" for an empty
// string. It does not record the variables that it expands.
func (n *Node) ResolvePath() (string, error) {
	text, ok := n.Value.(string)
	if !ok {
		return "", n.NewTypeError("a string")
	}
	path, err := envvar.Expand(text)
	if err != nil {
		return "", n.Errorf("%w", err)
	}
	if path == "" {
		return "", nil
	}
	return n.Origin.makeAbsolute(path), nil
}

// resolveFile is [Node.ResolvePath], but records the variables.
func (n *Node) resolveFile() (string, error) {
	path, err := n.ResolvePath()
	if err == nil {
		n.Origin.Variables.Paths.RecordExpansion(n.GetString(), path, n.Origin.Dir)
	}
	return path, err
}

// ResolveSource is like resolveFile, but keeps a built-in's name or a Hub ID. OWNER/NAME
// is a Hub ID unless the directory of the node's file has an entry OWNER.
func (n *Node) ResolveSource() (string, error) {
	path, err := n.ResolvePath()
	if err != nil {
		return "", err
	}
	source, _ := envvar.Expand(n.GetString()) // it has just succeeded
	owner, _, _ := strings.Cut(source, "/")
	// The code that opens a source prefers a path in the working directory to a Hub ID.
	isHubID := hubIDPattern.MatchString(source) && !pathExists(n.Origin.makeAbsolute(owner)) && !pathExists(source)
	if isHubID || strings.HasPrefix(source, "builtin:") {
		path = source
	}
	n.Origin.Variables.Paths.RecordExpansion(n.GetString(), path, n.Origin.Dir)
	return path, nil
}

// ResolveCommand expands and records the variables of a command that is at this origin,
// and makes the paths of its program and of existing files absolute.
func (o Origin) ResolveCommand(command []string) ([]string, error) {
	var resolved []string
	for i, text := range command {
		argument, err := envvar.Expand(text)
		if err != nil {
			return nil, o.Errorf("%w", err)
		}
		// As in a shell, a program without a slash is searched for on PATH.
		isProgramPath := i == 0 && strings.ContainsRune(argument, filepath.Separator)
		if isProgramPath || i > 0 && IsFile(o.makeAbsolute(argument)) {
			argument = o.makeAbsolute(argument)
		}
		resolved = append(resolved, argument)
		o.Variables.Arguments.RecordExpansion(text, argument, o.Dir)
	}
	return resolved, nil
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsFile reports whether path exists and is not a directory.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

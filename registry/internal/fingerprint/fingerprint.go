// Package fingerprint hashes everything that a plugin's results depend on: its version,
// options, code, weights and the files that its path options name.
package fingerprint

import (
	"crypto/sha256"
	"fmt"

	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sketchlab/engine/digest"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// interpreterName matches the executables that only run a plugin's code.
var interpreterName = regexp.MustCompile(`^((python|pypy)[0-9.]*t?|(ba|da|z)?sh|env|uvx?|conda|(micro)?mamba|node|go)$`)

// An Identity holds the inputs of a configured plugin's fingerprint.
type Identity struct {
	Info       plugins.Info
	Options    plugins.Options
	PathHashes map[string]string // by option name, the content hash of each local path
	// Modified is the latest modification time of a file that the legacy format omits.
	Modified time.Time

	code        []string // see HashCommand
	sourceHash  string   // of the files that an external program's code is loaded from
	weightsHash string   // as a plugins.Fingerprinter reports it

	legacyCode       []string // code, with the interpreter's hash
	legacySourceHash string   // sourceHash, without the modules that are imported late
}

// Hash returns the fingerprint. It covers decoding-only options if includeDecoding is set.
func (id Identity) Hash(includeDecoding bool) string {
	options := slices.SortedFunc(slices.Values(id.Info.Options), func(a, b plugins.Option) int { return strings.Compare(a.Name, b.Name) })
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q %q %q%s\n", id.Info.Kind, id.Info.Name, id.Info.Version, id.code, id.weightsHash, id.sourceHash)
	for _, o := range options {
		content, isLocal := id.PathHashes[o.Name]
		switch {
		case o.DecodingOnly && !includeDecoding:
		case isLocal:
			fmt.Fprintf(h, "%q content %s\n", o.Name, content)
		case !isPathOption(o) || id.weightsHash == "":
			fmt.Fprintf(h, "%q %#v\n", o.Name, id.Options[o.Name])
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

func isPathOption(o plugins.Option) bool { return o.Path || o.Name == "source" }

// HashCommand adds an external program's command, with each file replaced by its content hash
// and each interpreter by a constant. It is not called for a built-in plugin, which its
// version identifies, so that rebuilding sketchlab does not invalidate stored results.
func (id *Identity) HashCommand(command []string) error {
	id.code, id.legacyCode = slices.Clone(command), slices.Clone(command)
	for i, arg := range command {
		if stat, err := os.Stat(arg); err == nil && stat.Mode().IsRegular() {
			sum, err := digest.HashFiles(arg)
			if err != nil {
				return err
			}
			id.code[i], id.legacyCode[i] = sum, sum
		}
		if i < len(command)-1 && isInterpreter(arg) {
			id.code[i] = "interpreter"
		}
	}
	return nil
}

func isInterpreter(path string) bool {
	target, _ := filepath.EvalSymlinks(path) // empty if path is no file
	return interpreterName.MatchString(filepath.Base(path)) || interpreterName.MatchString(filepath.Base(target))
}

// HashReportedFiles adds the source files and weights that the configured plugin reports.
func (id *Identity) HashReportedFiles(configured *wire.Configured) (err error) {
	if files := configured.GetFiles(); id.code != nil && len(files) > 0 {
		if id.legacySourceHash, err = digest.HashFiles(files...); err != nil {
			return err
		}
	}
	id.sourceHash = id.legacySourceHash
	if files := configured.GetSourceFiles(); id.code != nil && len(files) > 0 {
		if id.sourceHash, err = digest.HashFiles(files...); err != nil {
			return err
		}
	}
	if files := configured.GetWeightFiles(); len(files) > 0 {
		id.weightsHash, err = digest.HashFiles(files...)
	}
	id.weightsHash += configured.GetFingerprint()
	return err
}

// FindLatestModification returns the latest modification time among the files
// that the legacy fingerprint omits.
func FindLatestModification(configured *wire.Configured, paths *PathSnapshot) (latest time.Time) {
	covered := slices.Concat(configured.GetFiles(), configured.GetWeightFiles())
	for _, file := range slices.Concat(configured.GetSourceFiles(), paths.files) {
		stat, err := os.Stat(file)
		if err == nil && stat.ModTime().After(latest) && !slices.Contains(covered, file) {
			latest = stat.ModTime()
		}
	}
	return latest
}

// ListComponents returns the inputs of the fingerprint other than the options' values,
// each under a name that a message can use.
func (id Identity) ListComponents() map[string]string {
	components := map[string]string{"name": id.Info.Name, "version": id.Info.Version}
	if id.weightsHash != "" {
		components["weights"] = fmt.Sprintf("%x", sha256.Sum256([]byte(id.weightsHash)))
	}
	if id.code != nil {
		components["code"] = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %s", id.code, id.sourceHash)))
	}
	for name, content := range id.PathHashes {
		components["content of "+name] = content
	}
	return components
}

// ToLegacy returns the identity as the first fingerprint format defines it.
func (id Identity) ToLegacy() Identity {
	id.code = id.legacyCode
	id.sourceHash = id.legacySourceHash
	id.PathHashes = nil
	return id
}

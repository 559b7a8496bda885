package pluginid

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/experiments/internal/identity"
	"sketchlab/registry"
)

// probesDir is the subdirectory of the feature cache, and of a run directory, for a probeIndex.
const probesDir = "probes"

// A probeIndex lists the probe outputs of plugins, in one file for each fingerprint. An
// output that matches none of them starts a new generation.
type probeIndex struct {
	dir     string
	unsaved map[string][]generation
}

// A generation is the first probe output of one version of a plugin's results.
type generation struct {
	registry.Probe // inlined in the JSON
	// Suffix replaces the generation's index in identities, after a corrupt file has lost the indices.
	Suffix string `json:"suffix,omitzero"`
}

var errCorruptProbes = errors.New("corrupt probe file")

func newProbeIndex(parentDir string) *probeIndex {
	return &probeIndex{dir: filepath.Join(parentDir, probesDir), unsaved: map[string][]generation{}}
}

func (x *probeIndex) getPath(fingerprint string) string {
	return filepath.Join(x.dir, fingerprint+".json")
}

// readGenerations returns the stored generations of a fingerprint, oldest first.
func (x *probeIndex) readGenerations(fingerprint string) ([]generation, error) {
	encoded, err := os.ReadFile(x.getPath(fingerprint))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var generations []generation
	if json.Unmarshal(encoded, &generations) != nil || len(generations) == 0 {
		return nil, errCorruptProbes
	}
	return generations, nil
}

// findGeneration returns the generation that matches probe, with its suffix, and adds one
// if there is none. If the file is corrupt, the new generation is distinct from all earlier
// ones, unless isFirst says that the plugin has only ever had one.
func (x *probeIndex) findGeneration(fingerprint string, probe registry.Probe, isFirst bool) (found generation, isNew bool, err error) {
	generations, ok := x.unsaved[fingerprint]
	if !ok {
		generations, err = x.readGenerations(fingerprint)
	}
	isCorrupt := errors.Is(err, errCorruptProbes)
	if err != nil && !isCorrupt {
		return generation{}, false, err
	}
	i := slices.IndexFunc(generations, func(g generation) bool { return probe.Matches(g.Probe) })
	isNew = i < 0
	if isNew {
		added := generation{Probe: probe}
		if isCorrupt && !isFirst || len(generations) > 0 && generations[0].Suffix != "" {
			added.Suffix = "+" + identity.Hash(probe)
		}
		i = len(generations)
		generations = append(generations, added)
		x.unsaved[fingerprint] = generations
	}
	found = generations[i]
	if found.Suffix == "" && i > 0 {
		found.Suffix = fmt.Sprintf("+%d", i)
	}
	return found, isNew, nil
}

func (x *probeIndex) save() error {
	for fingerprint, generations := range x.unsaved {
		if err := writeJSON(x.getPath(fingerprint), generations); err != nil {
			return err
		}
		delete(x.unsaved, fingerprint)
	}
	return nil
}

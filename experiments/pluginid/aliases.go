package pluginid

import (
	"cmp"
	"encoding/json/v2"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/rundir"
	"sketchlab/plugins"
)

const aliasFile = "plugins.json"

// An aliasTable describes the plugin fingerprints that a run directory uses.
type aliasTable struct {
	// Components holds what each fingerprint was computed from.
	Components map[string]map[string]string `json:"components"`
	// Aliases maps a fingerprint to the legacy one that its results are stored under.
	Aliases map[string]string `json:"aliases"`

	isModified bool
	runDir     *rundir.Reader // nil if it has no manifest yet
	// unindexed holds the decoder fingerprints of the runs that were planned without a table.
	unindexed []string
}

func newAliasTable() *aliasTable {
	return &aliasTable{Components: map[string]map[string]string{}, Aliases: map[string]string{}}
}

// loadAliasTable returns the table of a run directory. A missing or corrupt file gives an
// empty table, which planning fills again.
func loadAliasTable(dir string) *aliasTable {
	table := newAliasTable()
	encoded, err := os.ReadFile(filepath.Join(dir, probesDir, aliasFile))
	if err != nil || json.Unmarshal(encoded, table) != nil || table.Components == nil || table.Aliases == nil {
		table = newAliasTable()
	}
	runDir, err := rundir.Open(dir)
	if err != nil { // a new run directory has no manifest
		return table
	}
	table.runDir = runDir
	for _, r := range runDir.Manifest.Runs {
		if decoder := r.Fingerprints["decoder"]; decoder != "" && table.Components[decoder] == nil {
			table.unindexed = append(table.unindexed, decoder)
		}
	}
	return table
}

// resolveAliases gives p its legacy fingerprints if the run directory or a source
// checkpoint holds valid results under them, so that those are reused.
func (t *aliasTable) resolveAliases(p Profile, hasLegacyCheckpoint bool) Profile {
	if hasLegacyCheckpoint || t.hasLegacyResults(p) {
		t.addAlias(p.Fingerprint, p.legacy.Fingerprint)
		t.addAlias(p.TrainingFingerprint, p.legacy.TrainingFingerprint)
	}
	p.Fingerprint = cmp.Or(t.Aliases[p.Fingerprint], p.Fingerprint)
	p.TrainingFingerprint = cmp.Or(t.Aliases[p.TrainingFingerprint], p.TrainingFingerprint)
	if t.Components[p.Fingerprint] == nil {
		t.Components[p.Fingerprint] = p.components
		t.isModified = true
	}
	return p
}

// addAlias gives a legacy fingerprint to the first fingerprint that claims it. A second one
// differs in an input that the legacy format omits.
func (t *aliasTable) addAlias(fingerprint, legacy string) {
	isClaimed := slices.Contains(slices.Collect(maps.Values(t.Aliases)), legacy)
	if fingerprint != legacy && t.Aliases[fingerprint] == "" && !isClaimed {
		t.Aliases[fingerprint] = legacy
		t.isModified = true
	}
}

// hasLegacyResults reports whether runs use p's legacy fingerprint, and all of them were
// stored after the last edit of an input that this fingerprint omits.
func (t *aliasTable) hasLegacyResults(p Profile) (found bool) {
	if t.runDir == nil || t.Components[p.legacy.Fingerprint] != nil {
		return false
	}
	manifest := t.runDir.Manifest
	for _, r := range manifest.Runs {
		isUsed := slices.ContainsFunc(slices.Collect(maps.Values(r.Fingerprints)), func(fingerprint string) bool {
			return strings.HasPrefix(fingerprint, p.legacy.Fingerprint) // a generation's suffix may follow
		})
		// A manifest has no training fingerprints, and only the last stage's decoder.
		if p.Info.Kind == plugins.KindDecoder && manifest.Versions["decoder/"+p.Info.Name] != "" {
			isUsed = isUsed || slices.Contains(t.unindexed, r.Fingerprints["decoder"])
		}
		if !isUsed {
			continue
		}
		paths := []string{t.runDir.ExperimentPath()}
		for _, s := range r.Stages {
			paths = append(paths, t.runDir.TrainingDir(s.Training))
		}
		if slices.ContainsFunc(paths, func(path string) bool { return files.IsOlder(path, p.legacy.Modified) }) {
			return false
		}
		found = true
	}
	return found
}

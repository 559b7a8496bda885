package pluginid

import (
	"context"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"sketchlab/experiments/config"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/identity"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// An Index is the [Profiler] for one run directory. It reads the probes and aliases that
// the directory and the feature cache store, and writes nothing until it is saved.
type Index struct {
	inspector              *Inspector
	events                 events.Sink
	cacheProbes, runProbes *probeIndex
	aliases                *aliasTable
}

// NewIndex returns the index of runDir. Neither directory has to exist.
func NewIndex(inspector *Inspector, sink events.Sink, cacheDir, runDir string) *Index {
	return &Index{
		inspector: inspector, events: sink,
		cacheProbes: newProbeIndex(cacheDir), runProbes: newProbeIndex(runDir), aliases: loadAliasTable(runDir),
	}
}

// GetProfile implements [Profiler]. A loss's Fingerprint includes its generation suffix.
func (x *Index) GetProfile(ctx context.Context, kind plugins.Kind, plugin config.Plugin) (Profile, error) {
	profile, err := x.inspector.inspectPlugin(ctx, kind, plugin)
	if err != nil {
		return profile, err
	}
	profile = x.aliases.resolveAliases(profile, x.inspector.hasLegacyCheckpoint(profile))
	if kind != plugins.KindLoss || profile.probe == nil {
		return profile, nil
	}
	_, suffix, err := x.IdentifyGeneration(profile)
	profile.Fingerprint += suffix
	return profile, err
}

// IdentifyGeneration returns the feature cache's key for the current output of an encoder
// or a loss, and the suffix that identities must append to its fingerprint. The suffix is
// empty for the first generation in a run directory, so identities are equal on all machines.
func (x *Index) IdentifyGeneration(p Profile) (cacheKey, suffix string, err error) {
	cached, _, err := x.cacheProbes.findGeneration(p.contentFingerprint, *p.probe, true)
	if err != nil {
		return "", "", err
	}
	// The cache's copy of the probe substitutes for a corrupt one in the run directory.
	stored, _ := x.cacheProbes.readGenerations(p.contentFingerprint) // an unreadable copy confirms nothing
	isFirst := len(stored) == 1 && p.probe.Matches(stored[0].Probe)
	current, isNew, err := x.runProbes.findGeneration(p.Fingerprint, *p.probe, isFirst)
	if isNew && current.Suffix != "" {
		x.events.Logf("%s %s does not reproduce a stored probe output, so results that were made with it are not reused", p.Info.Kind, p.Info.Name)
	}
	return identity.Hash(p.contentFingerprint, cached.Probe), current.Suffix, err
}

// FindChanges names the inputs in which two values of a plugin's key in
// [rundir.Run.Fingerprints] differ: "code", "weights", "content of OPTION", "probe output"
// and so on. If only options differ, there are no causes. isKnown is false if the run
// directory does not describe both fingerprints.
func (x *Index) FindChanges(before, after string) (causes []string, isKnown bool) {
	before, _, _ = strings.Cut(before, "+")
	after, _, _ = strings.Cut(after, "+")
	components := x.aliases.Components
	switch {
	case components[before] == nil || components[after] == nil:
		return nil, false
	case before == after:
		return []string{"probe output"}, true
	}
	return registry.DiffComponents(components[before], components[after]), true
}

// SaveToCache stores the new generations in the feature cache.
func (x *Index) SaveToCache() error { return x.cacheProbes.save() }

// SaveToRunDir stores the new generations, components and aliases in the run directory.
func (x *Index) SaveToRunDir() error {
	if err := x.runProbes.save(); err != nil || !x.aliases.isModified {
		return err
	}
	return writeJSON(filepath.Join(x.runProbes.dir, aliasFile), x.aliases)
}

func writeJSON(path string, value any) error {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return renameio.WriteFile(path, encoded, 0o666)
}

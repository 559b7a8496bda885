package pluginid

import (
	"os"
	"slices"
	"testing"
	"time"

	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/rundir"
	"sketchlab/registry"
)

// openLegacyIndex returns the index of a run directory that has a training with the loss "legacy".
func openLegacyIndex(t *testing.T, dir string) *Index {
	t.Helper()
	run := rundir.Run{Fingerprints: map[string]string{"loss": "legacy"}, Stages: []rundir.Stage{{Training: "id"}}}
	runDir := &rundir.Reader{Dir: dir, Manifest: rundir.Manifest{Runs: []rundir.Run{run}}}
	if err := os.MkdirAll(runDir.TrainingDir("id"), 0o700); err != nil {
		t.Fatal(err)
	}
	index := NewIndex(nil, events.Discard{}, t.TempDir(), dir)
	index.aliases.runDir = runDir
	return index
}

func newProfile(fingerprint, legacy string, modified time.Time) Profile {
	return Profile{
		Fingerprint: fingerprint, TrainingFingerprint: fingerprint, components: map[string]string{"content of scale": fingerprint},
		legacy: registry.LegacyIdentity{Fingerprint: legacy, TrainingFingerprint: legacy, Modified: modified},
	}
}

func TestLegacyFingerprintIsReusedForOneContent(t *testing.T) {
	dir := t.TempDir()
	past := time.Now().Add(-time.Hour)
	for _, step := range []struct {
		name     string
		plugin   Profile
		expected string
	}{
		{"edited after training", newProfile("newer", "legacy", time.Now().Add(time.Hour)), "newer"},
		{"unchanged", newProfile("current", "legacy", past), "legacy"},
		{"other interpreter", newProfile("current", "other", past), "legacy"},
		{"replaced by an older file", newProfile("older", "legacy", past), "older"},
	} {
		index := openLegacyIndex(t, dir)
		if p := index.aliases.resolveAliases(step.plugin, false); p.Fingerprint != step.expected || p.TrainingFingerprint != step.expected {
			t.Errorf("%s: got fingerprints %q and %q, expected %q", step.name, p.Fingerprint, p.TrainingFingerprint, step.expected)
		}
		if err := index.SaveToRunDir(); err != nil {
			t.Fatal(err)
		}
	}
	for after, expected := range map[string][]string{"older": {"content of scale"}, "legacy+1": {"probe output"}, "unknown": nil} {
		causes, isKnown := openLegacyIndex(t, dir).FindChanges("legacy", after)
		if !slices.Equal(causes, expected) || isKnown != (expected != nil) {
			t.Errorf("%s: got causes %q, isKnown=%t; expected %q", after, causes, isKnown, expected)
		}
	}
}

func TestCorruptProbeFileNeverRestoresAnotherGeneration(t *testing.T) {
	for _, content := range []string{"", "[]", `[{"shape":`} {
		probes := newProbeIndex(t.TempDir())
		if err := os.Mkdir(probes.dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(probes.getPath("encoder"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		for i := range 2 {
			probe := registry.Probe{Sums: [32]float64{float64(i + 1)}}
			found, isNew, err := probes.findGeneration("encoder", probe, false)
			if expected := "+" + identity.Hash(probe); err != nil || !isNew || found.Suffix != expected {
				t.Errorf("after %q: got suffix=%q, isNew=%t, err=%v; expected the new suffix %q", content, found.Suffix, isNew, err, expected)
			}
		}
	}
}

package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/registry/internal/fingerprint"
)

// ErrChanged reports that a plugin's inputs differ from those of its first start, so that its
// results would not match its fingerprint.
var ErrChanged = errors.New("plugin inputs have changed since the first start")

var errProbeChanged = fmt.Errorf("%w (probe output)", ErrChanged)

// A baseline is the identity and probe recorded by a start with [Spec.Baseline].
type baseline struct {
	identity fingerprint.Identity
	probe    *Probe // nil until the plugin is probed
}

// formatBaselineKey returns a key that is equal for Specs that must give equal results.
func (s Spec) formatBaselineKey() string {
	return fmt.Sprintf("%q %q %q %#v", s.Kind, s.Name, s.Command, s.Options)
}

// verifyIdentity returns an [ErrChanged] that names the components in which current differs
// from original.
func verifyIdentity(original, current fingerprint.Identity) error {
	if current.Hash(true) == original.Hash(true) {
		return nil
	}
	return fmt.Errorf("%w (%s)", ErrChanged, strings.Join(DiffComponents(original.ListComponents(), current.ListComponents()), ", "))
}

// DiffComponents returns the sorted names of the components that differ between
// two results of a plugin's Components method.
func DiffComponents(before, after map[string]string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	names = slices.DeleteFunc(names, func(name string) bool { return before[name] == after[name] })
	slices.Sort(names)
	return slices.Compact(names)
}

// applyBaseline records p as the baseline of spec if spec.Baseline is set, and
// otherwise verifies p against the baseline, if there is one.
func (r *Registry) applyBaseline(p *instance, spec Spec) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := spec.formatBaselineKey()
	if spec.Baseline {
		r.baselines[key] = &baseline{identity: p.identity}
	}
	p.baseline = r.baselines[key]
	if p.baseline == nil {
		return nil
	}
	return verifyIdentity(p.baseline.identity, p.identity)
}

// applyProbe records probe in the baseline, or verifies it against the recorded one. GPU
// probes are not compared, because rounding differs from the CPU's.
func (p *instance) applyProbe(probe Probe) error {
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	switch {
	case p.baseline == nil || p.program.device.CUDA:
	case p.baseline.probe == nil:
		p.baseline.probe = &probe
	case !p.baseline.probe.Matches(probe):
		return errProbeChanged
	}
	return nil
}

// needsProbe reports whether the plugin must be probed before its first call.
func (p *instance) needsProbe() bool { return p.baseline != nil && p.External() }

// verifyPaths returns an error if the content of a path option has changed, since
// the plugin may have read it during the last call.
func (p *instance) verifyPaths() error {
	if p.paths == nil || !p.paths.IsOutdated() {
		return nil
	}
	snapshot, err := fingerprint.SnapshotPaths(p.identity.Info, p.identity.Options)
	if err != nil {
		return err
	}
	current := p.identity
	current.PathHashes = snapshot.Hashes
	if err := verifyIdentity(p.identity, current); err != nil {
		return err
	}
	p.paths = snapshot
	return nil
}

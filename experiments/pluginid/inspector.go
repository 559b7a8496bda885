// Package pluginid finds the fingerprints under which a plugin's results are stored.
//
// A fingerprint covers a plugin's code, options and input files. Two things can replace
// it in an identity: an alias, if valid results are stored under a legacy fingerprint, and
// a generation suffix, if the plugin's output has changed although its fingerprint has not.
package pluginid

import (
	"context"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/internal/memo"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Profile is what planning needs to know about a configured plugin.
type Profile struct {
	Info        plugins.Info
	Fingerprint string
	// TrainingFingerprint omits the options that affect only decoding.
	TrainingFingerprint string
	Method              plugins.Method // of a decoder
	CanRender           bool

	probe              *registry.Probe // of an encoder, and of most external losses
	contentFingerprint string          // Fingerprint before an alias replaces it
	legacy             registry.LegacyIdentity
	components         map[string]string
}

// RendersSketches reports whether a decoder's responses come with images.
func (p Profile) RendersSketches() bool {
	return p.CanRender && p.Method.Targets.Origin == plugins.InConnector && len(p.Method.Triggers) > 0
}

// A Profiler returns a plugin's profile, with the fingerprints that its results are stored under.
type Profiler interface {
	GetProfile(ctx context.Context, kind plugins.Kind, plugin config.Plugin) (Profile, error)
}

// An Inspector is the [Profiler] for work without a run directory.
type Inspector struct {
	registry *registry.Registry
	profiles memo.Map[Profile]
	// checkpoints lists, for a fingerprint, the source checkpoints that record it.
	checkpoints map[string][]string
}

// NewInspector returns an inspector of the plugins in r.
func NewInspector(r *registry.Registry) *Inspector {
	return &Inspector{registry: r, checkpoints: map[string][]string{}}
}

// AddCheckpoint records that the checkpoint at path stores these fingerprints, which may
// be legacy ones.
func (in *Inspector) AddCheckpoint(path string, fingerprints ...string) {
	for _, fingerprint := range fingerprints {
		in.checkpoints[fingerprint] = append(in.checkpoints[fingerprint], path)
	}
}

// hasLegacyCheckpoint reports whether a source checkpoint uses p's legacy fingerprint, and
// was written after the last edit of an input that this fingerprint omits.
func (in *Inspector) hasLegacyCheckpoint(p Profile) bool {
	return slices.ContainsFunc(in.checkpoints[p.legacy.Fingerprint], func(path string) bool { return !files.IsOlder(path, p.legacy.Modified) })
}

// GetProfile implements [Profiler].
func (in *Inspector) GetProfile(ctx context.Context, kind plugins.Kind, plugin config.Plugin) (Profile, error) {
	profile, err := in.inspectPlugin(ctx, kind, plugin)
	if err != nil {
		return profile, err
	}
	return newAliasTable().resolveAliases(profile, in.hasLegacyCheckpoint(profile)), nil
}

// A process is a running plugin of any kind.
type process interface {
	Info() plugins.Info
	Fingerprint() string
	TrainingFingerprint() string
	LegacyIdentity() registry.LegacyIdentity
	Components() map[string]string
	Close()
}

// inspectPlugin starts a plugin, queries it and stops it, so that a sweep does not keep a
// process for each of its points. The registry verifies every later start against this one.
func (in *Inspector) inspectPlugin(ctx context.Context, kind plugins.Kind, plugin config.Plugin) (Profile, error) {
	spec := plugin.Spec(kind)
	spec.Baseline = true
	return in.profiles.Get(spec, func() (Profile, error) {
		running, err := in.startProcess(ctx, spec)
		if err != nil {
			return Profile{}, plugin.LocateError(err)
		}
		defer running.Close()
		profile := Profile{
			Info: running.Info(), Fingerprint: running.Fingerprint(), TrainingFingerprint: running.TrainingFingerprint(),
			contentFingerprint: running.Fingerprint(), legacy: running.LegacyIdentity(), components: running.Components(),
		}
		switch running := running.(type) {
		case *registry.Decoder:
			profile.Method = running.Method()
			profile.CanRender = running.CanRender()
		case *registry.Encoder:
			profile.probe = new(registry.Probe)
			*profile.probe, err = running.Probe()
		case *registry.Loss:
			profile.probe = running.Probe()
		}
		return profile, err
	})
}

func (in *Inspector) startProcess(ctx context.Context, spec registry.Spec) (process, error) {
	switch spec.Kind {
	case plugins.KindEncoder:
		return in.registry.StartEncoder(ctx, spec)
	case plugins.KindLoss:
		return in.registry.StartLoss(ctx, spec)
	}
	return in.registry.StartDecoder(ctx, spec)
}

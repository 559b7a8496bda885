package experiments

import (
	"context"
	"io"

	"sketchlab/engine/device"
	"sketchlab/experiments/collate"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/eval"
	"sketchlab/experiments/events"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/intervention"
	"sketchlab/experiments/launch"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/preflight"
	"sketchlab/experiments/train"
	"sketchlab/experiments/trust"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A session constructs the components of one call, and closes them. It has no other logic.
type session struct {
	env Environment
	// references are those of the experiment and of the stored runs that it uses.
	references *config.References
	trust      *trust.Policy
	inspector  *pluginid.Inspector
	resolver   *model.Resolver
	data       *data.Opener
	closers    []io.Closer
}

func newSession(env Environment) *session {
	if env.Events == nil {
		env.Events = events.Discard{}
	}
	s := &session{env: env, references: config.NewReferences(), inspector: pluginid.NewInspector(env.Plugins), data: data.NewOpener(env.Events)}
	s.trust = trust.NewPolicy(env.Plugins, s.references, env.AllowStoredCommands)
	s.resolver = &model.Resolver{Inspector: s.inspector, Trust: s.trust, References: s.references, Events: env.Events}
	s.closers = []io.Closer{s.data}
	return s
}

// close ignores errors, since it closes only inputs and a cache.
func (s *session) close() {
	for _, closer := range s.closers {
		_ = closer.Close()
	}
}

// loadExperiment reads an experiment file, and downloads the models that it names.
func (s *session) loadExperiment(ctx context.Context, selection Selection) (e *config.Experiment, err error) {
	hooks := config.Hooks{
		References: s.references,
		Authorize:  s.trust.Authorize,
		Warn:       func(warning error) { s.env.Events.Logf("warning: %v", warning) },
	}
	c := &catalog{ctx: ctx, registry: s.env.Plugins, inspector: s.inspector, resolver: s.resolver}
	err = s.env.Ranks.RunRankZeroFirst(func() (err error) {
		e, err = config.LoadWithHooks(selection.File, selection.Overrides, c, hooks)
		return err
	})
	return e, err
}

// openDevice returns the placement on the named device, which must be present and usable.
func (s *session) openDevice(name string) (p preflight.Placement, err error) {
	p.RankCount = s.env.Ranks.Size()
	_, p.LocalRankCount = s.env.Ranks.LocalRank()
	if p.Device, err = device.Select(name); err != nil {
		return p, err
	}
	if !p.Device.CUDA {
		if name == device.Auto && device.HasCUDA { // a broken driver must not look like a slow job
			s.env.Events.Logf("working on the CPU, as there is no GPU")
		}
		return p, nil
	}
	backend, err := p.Device.Open() // only this detects a missing library
	if err != nil {
		return p, err
	}
	backend.Close()
	s.env.Events.Logf("working on %s", p.Device)
	return p, nil
}

func (s *session) newLoader(target device.Device) *model.Loader {
	return &model.Loader{Registry: s.env.Plugins, References: s.references, Device: target}
}

// loadStandalone loads a model with its own decoder, outside any experiment.
func (s *session) loadStandalone(ctx context.Context, name string, target device.Device) (*model.Model, error) {
	source, options, err := s.resolver.ResolveStandalone(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.newLoader(target).Load(ctx, source, options)
}

// newLauncher connects the components that work on e in the run directory dir.
func (s *session) newLauncher(e *config.Experiment, dir string, placement preflight.Placement) *launch.Launcher {
	sink, group := s.env.Events, s.env.Ranks
	loader := s.newLoader(placement.Device)
	cache := features.NewCache(e.Cache, placement.Device)
	s.closers = append(s.closers, cache)
	collators := &collate.Factory{Models: loader, Features: cache, SkipLog: &data.SkipLog{Events: sink}}
	index := pluginid.NewIndex(s.inspector, sink, e.Cache.Dir, dir)
	return &launch.Launcher{
		Experiment: e,
		Dir:        dir,
		Planner:    &plan.Planner{Models: s.resolver, Plugins: index, Data: s.data, Trust: s.trust, References: s.references},
		Checker:    &preflight.Checker{Collators: collators, Placement: placement, Events: sink},
		Overlaps:   &preflight.OverlapCounter{Features: cache},
		Trainer:    &train.Runner{Collators: collators, Ranks: group, Events: sink},
		Evaluator:  &eval.Runner{Models: loader, Features: cache, References: s.references, Ranks: group, Events: sink},
		Registry:   s.env.Plugins,
		References: s.references,
		Ranks:      group,
		Events:     sink,
	}
}

// A catalog implements [config.Catalog].
type catalog struct {
	ctx       context.Context
	registry  *registry.Registry
	inspector *pluginid.Inspector
	resolver  *model.Resolver
	infos     memo.Map[plugins.Info]
}

func (c *catalog) Describe(spec registry.Spec) (plugins.Info, error) {
	return c.infos.Get(spec, func() (plugins.Info, error) { return c.registry.Describe(c.ctx, spec) })
}

func (c *catalog) Inspect(name string) (config.ModelInfo, error) {
	source, err := c.resolver.Resolve(c.ctx, name)
	if err != nil {
		return config.ModelInfo{}, err
	}
	return source.GetInfo(), nil
}

func (c *catalog) Method(decoder config.Plugin) (plugins.Method, error) {
	profile, err := c.inspector.GetProfile(c.ctx, plugins.KindDecoder, decoder)
	return profile.Method, err
}

func (*catalog) Interventions() []string { return intervention.ListNames() }

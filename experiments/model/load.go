package model

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/core"
	"sketchlab/engine/device"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Loader loads models and starts their plugins on one device.
type Loader struct {
	Registry   *registry.Registry
	References *config.References // for redacting the checkpoints that its models save
	Device     device.Device
}

// Options configure [Loader.Load].
type Options struct {
	Decoder config.Plugin // if unset, the model generates only text
	Seed    uint64        // initializes the decoder's new weights
	Trains  []string      // the names in train.trains
	// OnCPU is for a model that computes little: its weights stay memory-mapped, and use no
	// GPU memory. An encoder plugin still runs on the loader's device.
	OnCPU bool
}

// A Model is a backbone in memory, with its decoder running.
type Model struct {
	Core     *core.Model
	Backbone *backbone.Backbone
	Metadata checkpoint.Metadata // what Save stores
	Source   Source
	Copier   checkpoint.Copier

	Decoder                 *registry.Decoder // nil if none was named
	Method                  plugins.Method
	Parts                   []*core.Part // the decoder's trainable parts
	SpecialTokens, Triggers []int32
	Statistics              TargetStatistics

	loader   *Loader
	trained  *weights.Checkpoint // the source's trained tensors, or nil
	cleanups []func()            // Close runs them in reverse order
}

// Load loads a source and starts its decoder.
func (l *Loader) Load(ctx context.Context, s Source, o Options) (*Model, error) {
	m := &Model{Metadata: s.Metadata, Source: s, loader: l}
	if err := m.initialize(ctx, o); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Model) initialize(ctx context.Context, o Options) error {
	target := m.loader.Device
	if o.OnCPU {
		target = device.Device{}
	}
	if err := m.loadBackbone(ctx, target); err != nil {
		return err
	}
	if o.Decoder.Exists() {
		if err := m.startDecoder(ctx, target, o.Decoder); err != nil {
			return err
		}
	}
	if err := m.Backbone.CheckTriggers(m.Triggers); err != nil {
		return err
	}
	m.Core = m.Backbone.NewModel(m.Method.Targets)
	if !o.Decoder.Exists() {
		return nil
	}
	return m.loadParts(o.Seed, o.Trains)
}

func (m *Model) loadBackbone(ctx context.Context, target device.Device) error {
	backend, err := target.Open()
	if err != nil {
		return err
	}
	m.cleanups = append(m.cleanups, backend.Close)
	m.Copier.Backend = backend
	c := m.Source.getBackboneConfig()
	c.TowerDevice = target
	if m.Metadata.Tower.Exists() {
		c.Tower = m.AttachEncoder(ctx, m.Metadata.Tower)
	}
	if m.Backbone, err = backbone.Open(backend, c); err != nil {
		return err
	}
	m.cleanups = append(m.cleanups, func() { m.Backbone.Close() })
	if m.Source.IsTrained() {
		if m.trained, err = weights.OpenFile(m.Source.Checkpoint.Path); err != nil {
			return err
		}
		m.cleanups = append(m.cleanups, func() { m.trained.Close() })
	}
	_, err = m.Backbone.AddSpecialTokens(m.Metadata.SpecialTokens)
	return err
}

func (m *Model) startDecoder(ctx context.Context, target device.Device, plugin config.Plugin) error {
	decoder, err := m.loader.Registry.StartDecoder(ctx, getSpec(target, plugins.KindDecoder, plugin))
	if err != nil {
		return plugin.LocateError(err)
	}
	m.cleanups = append(m.cleanups, decoder.Close)
	m.Decoder = decoder
	m.Method = decoder.Method()
	m.Metadata.Decoder = plugin
	if m.SpecialTokens, err = m.Backbone.AddSpecialTokens(m.Method.Markers); err != nil {
		return fmt.Errorf("decoder %s: %w", decoder.Info().Name, err)
	}
	for _, token := range m.Method.Markers {
		if !slices.Contains(m.Metadata.SpecialTokens, token) {
			m.Metadata.SpecialTokens = append(slices.Clip(m.Metadata.SpecialTokens), token)
		}
	}
	for _, trigger := range m.Method.Triggers {
		id, ok := m.Backbone.Tokenizer.ID(trigger)
		if i := slices.Index(m.Method.Markers, trigger); i >= 0 {
			id = m.SpecialTokens[i] // a checkpoint's config may give an ID that its tokenizer lacks
		} else if !ok {
			return fmt.Errorf("decoder %s: its trigger %q is neither in Method.Markers nor a token of the model", decoder.Info().Name, trigger)
		}
		m.Triggers = append(m.Triggers, id)
	}
	return nil
}

// StartLoss starts a loss plugin on the loader's device.
func (l *Loader) StartLoss(ctx context.Context, plugin config.Plugin) (*registry.Loss, error) {
	return l.Registry.StartLoss(ctx, getSpec(l.Device, plugins.KindLoss, plugin))
}

func getSpec(target device.Device, kind plugins.Kind, plugin config.Plugin) registry.Spec {
	spec := plugin.Spec(kind)
	spec.Device = target
	return spec
}

// Close frees the model and stops its plugins.
func (m *Model) Close() {
	for _, cleanup := range slices.Backward(m.cleanups) {
		cleanup()
	}
}

// GetImageLimits adds the decoder's target grid to the configured limits on an image's tokens.
func (m *Model) GetImageLimits(tokens config.ImageTokenLimits) backbone.ImageLimits {
	return backbone.ImageLimits{MinTokens: tokens.Min, MaxTokens: tokens.Max, Grid: m.Core.Targets.Grid}
}

// GetTower returns the vision tower, with limits on an image's tokens.
func (m *Model) GetTower(tokens config.ImageTokenLimits) (backbone.Tower, error) {
	return m.Backbone.Tower(m.GetImageLimits(tokens))
}

var paramGroups = map[string]backbone.ParamGroup{config.LLM: backbone.LLM, config.Connector: backbone.Connector, config.Projection: backbone.Projection}

// ListParams returns the backbone's parameters that a name in train.trains selects.
func (m *Model) ListParams(name string, lora config.LoRA) []*nn.Param {
	if name == config.LLM && lora.Exists() {
		return m.Backbone.Params(backbone.Adapters)
	}
	return m.Backbone.Params(paramGroups[name])
}

// Save writes a checkpoint with params, the optimizer state, any projector, and whatever
// else earlier stages trained.
func (m *Model) Save(path string, params []*nn.Param, optimizerState map[string]weights.Stream) error {
	streams, err := checkpoint.ListStreams(m.trained)
	if err != nil {
		return err
	}
	// If the source is a snapshot, it has optimizer state of its own.
	maps.DeleteFunc(streams, func(name string, _ weights.Stream) bool {
		return strings.HasPrefix(name, "mean.") || strings.HasPrefix(name, "variance.")
	})
	for _, p := range slices.Concat(params, m.ListProjectorParams()) {
		streams[p.Name] = m.Copier.StreamParam(p)
	}
	maps.Copy(streams, optimizerState)
	if m.Core.Projector != nil {
		m.Statistics.replaceStreams(streams)
	}
	return checkpoint.Write(path, m.Metadata.Redact(m.loader.References), streams)
}

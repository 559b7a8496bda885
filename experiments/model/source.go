// Package model resolves the name of a model without loading it, and loads and saves a model
// together with its adapters, its projector and its decoder's parts.
package model

import (
	"context"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"

	"sketchlab/engine/digest"
	"sketchlab/engine/hub"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/experiments/events"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/trust"
	"sketchlab/internal/backbone"
	_ "sketchlab/internal/backbone/families" // registers the model families
	"sketchlab/internal/synthetic"
	"sketchlab/plugins"
)

// A Source is what the name of a model resolves to.
type Source struct {
	// The plugins in Metadata are as a run directory stores them, so each must pass
	// [trust.Policy.ResolveStoredPlugin] before it is started.
	Metadata   checkpoint.Metadata
	Dir        string              // of the pretrained model, or config.TinyModel
	Checkpoint checkpoint.Location // zero for a pretrained model
	Summary    backbone.Summary
	TowerKey   string // for the feature cache, if the tower is a plugin
}

// IsTrained reports whether the source has weights that sketchlab trained.
func (s Source) IsTrained() bool { return s.Checkpoint.Path != "" }

// WithCheckpoint returns the source with the trained weights at path.
func (s Source) WithCheckpoint(path string) (Source, error) {
	metadata, err := checkpoint.ReadMetadata(path)
	// The weights may have been trained when the inputs had other paths.
	metadata.Source = s.Metadata.Source
	metadata.Tower = s.Metadata.Tower
	s.Metadata = metadata
	s.Checkpoint.Path = path
	return s, err
}

// getBackboneConfig returns the source's configuration, without a running tower.
func (s Source) getBackboneConfig() backbone.Config {
	c := backbone.Config{
		Source: s.Dir, Seed: s.Metadata.Seed, TowerFingerprint: s.Metadata.TowerFingerprint,
		TrainedWeightsPath: s.Checkpoint.Path, LoRA: backbone.LoRA(s.Metadata.LoRA),
	}
	if s.Dir == config.TinyModel {
		c.Tiny = backbone.TinySize(s.Metadata.TinySize)
		c.ExtraTokens = s.Metadata.Vocabulary.ListTokens()
	}
	return c
}

// GetInfo returns what an experiment that starts from the source inherits.
func (s Source) GetInfo() config.ModelInfo {
	metadata := s.Metadata
	defaults := map[string]any{}
	for key, plugin := range map[string]config.Plugin{"decoder": metadata.Decoder, "encoder": metadata.Encoder} {
		if plugin.Exists() {
			defaults[key] = plugin.ToTable()
		}
	}
	if s.IsTrained() {
		template := metadata.PromptTemplate
		defaults["data"] = map[string]any{"system": template.System, "prompt": template.Prompt, "question_first": template.QuestionFirst}
	}
	if len(s.Checkpoint.Seeds) > 1 {
		var seeds []any
		for _, seed := range s.Checkpoint.Seeds {
			seeds = append(seeds, int64(seed))
		}
		defaults["seeds"] = seeds
	}
	if metadata.LoRA.Exists() {
		defaults["train"] = map[string]any{"lora": metadata.LoRA.ToTable()}
	}
	if metadata.ImageTokens.Max > 0 {
		defaults["model"] = map[string]any{"picture_tokens": metadata.ImageTokens.Value()}
	}
	return config.ModelInfo{
		Base: metadata.Source, HasNewConnector: metadata.Tower.Exists(), DynamicResolution: s.Summary.DynamicResolution, Defaults: defaults,
	}
}

// A Resolver finds models by name, and downloads those on the Hub.
type Resolver struct {
	Inspector  *pluginid.Inspector
	Trust      *trust.Policy
	References *config.References
	Events     events.Sink

	sources memo.Map[Source]
}

// Resolve finds a model by its name: builtin:tiny, a run, a directory or a Hub ID.
func (r *Resolver) Resolve(ctx context.Context, name string) (Source, error) {
	return r.sources.Get(name, func() (s Source, err error) {
		if s.Checkpoint, err = checkpoint.Find(name); err != nil {
			return s, err
		}
		s.Metadata.Source = name
		if s.IsTrained() {
			if s.Metadata, err = r.readMetadata(name, s.Checkpoint); err != nil {
				return s, err
			}
		}
		s.Dir = s.Metadata.Source
		if s.Dir != config.TinyModel {
			if s.Dir, err = hub.Model(ctx, s.Metadata.Source, r.Events.Download); err != nil {
				return s, err
			}
		}
		if s.Summary, err = backbone.Inspect(s.getBackboneConfig()); err != nil {
			return s, err
		}
		if !s.IsTrained() && s.Summary.Decoder != "" {
			s.Metadata.Decoder = config.Plugin{Name: s.Summary.Decoder, Options: s.Summary.DecoderOptions}
		}
		return s, nil
	})
}

// readMetadata verifies a checkpoint, and returns its metadata with the row's own decoder.
func (r *Resolver) readMetadata(name string, location checkpoint.Location) (checkpoint.Metadata, error) {
	metadata, err := checkpoint.Verify(location.Path)
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return metadata, fmt.Errorf("%w; run its experiment again to retrain it", err)
	}
	if err != nil {
		return metadata, err
	}
	if metadata.Source, err = r.References.ExpandPath(metadata.Source); err != nil {
		return metadata, fmt.Errorf("%s: the path of its pretrained model: %w", name, err)
	}
	if location.RowDecoder != nil {
		// As in the checkpoint, the v1 rules apply: the row's options merge into the stored ones.
		if err := json.Unmarshal(location.RowDecoder, &metadata.Decoder, jsonv1.DefaultOptionsV1()); err != nil {
			return metadata, fmt.Errorf("%s: its manifest is corrupt: %w", name, err)
		}
	}
	r.Inspector.AddCheckpoint(location.Path, metadata.EncoderFingerprint, metadata.TowerFingerprint)
	return metadata, nil
}

// ResolveRow returns the model that a row starts from, with new weights initialized from
// seed, and a fingerprint of it that does not depend on the seed.
func (r *Resolver) ResolveRow(ctx context.Context, profiler pluginid.Profiler, row config.Row, seed uint64) (s Source, fingerprint string, err error) {
	name := row.Model.Source
	if s, err = r.Resolve(ctx, name); err != nil {
		return s, "", err
	}
	metadata := &s.Metadata
	storedFingerprint := metadata.Fingerprint
	switch {
	case !s.IsTrained():
		metadata.Tower = row.Model.Tower
		metadata.TinySize = row.Model.TinySize
		metadata.Seed = seed
		if name == config.TinyModel {
			metadata.Vocabulary = synthetic.SelectVocabulary(row.UsesSource)
		}
	case row.Model.Tower.Exists():
		return s, "", fmt.Errorf("model.tower: %s is a run, which keeps the tower that it was trained with", name)
	default:
		if metadata.Tower, err = r.Trust.ResolveStoredPlugin(ctx, plugins.KindEncoder, metadata.Tower); err != nil {
			return s, "", fmt.Errorf("%s: model.tower: %w", name, err)
		}
	}
	if metadata.Tower.Exists() {
		tower, err := profiler.GetProfile(ctx, plugins.KindEncoder, metadata.Tower)
		if err != nil {
			return s, "", err
		}
		metadata.TowerFingerprint = tower.Fingerprint
	}
	if s.Summary, err = backbone.Inspect(s.getBackboneConfig()); err != nil {
		return s, "", err
	}
	if metadata.Fingerprint, err = backbone.Fingerprint(s.getBackboneConfig()); err != nil {
		return s, "", err
	}
	if !s.IsTrained() {
		return s, metadata.Fingerprint, nil
	}
	if storedFingerprint != metadata.Fingerprint {
		return s, "", fmt.Errorf("%s was trained from %s, which has changed since", name, metadata.Source)
	}
	fingerprint, err = digest.HashFiles(s.Checkpoint.Path)
	return s, fingerprint, err
}

// ResolveStandalone finds a model outside any experiment, and the options that load it with
// its own decoder.
func (r *Resolver) ResolveStandalone(ctx context.Context, name string) (Source, Options, error) {
	s, err := r.Resolve(ctx, name)
	if err != nil {
		return s, Options{}, err
	}
	decoder, err := r.Trust.ResolveStoredPlugin(ctx, plugins.KindDecoder, s.Metadata.Decoder)
	if err != nil {
		return s, Options{}, fmt.Errorf("%s: %w", name, err)
	}
	// A fingerprint reads all the weights, and only a run has a stored one to compare it with.
	if !s.IsTrained() {
		s.Metadata.Seed = 1
	} else if s, _, err = r.ResolveRow(ctx, r.Inspector, config.Row{Model: config.Model{Source: name}}, 1); err != nil {
		return s, Options{}, err
	}
	if seeds := s.Checkpoint.Seeds; len(seeds) > 1 {
		r.Events.Logf("%s has the seeds %s; using %d", name, config.Format(seeds), seeds[0])
	}
	return s, Options{Decoder: decoder, Seed: s.Metadata.Seed}, nil
}

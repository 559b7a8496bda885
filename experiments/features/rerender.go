package features

import (
	"context"
	"fmt"
	"sync"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Rerenderer implements [plugins.Picture.Redraws]: it passes a sketch through the tower,
// the connector's norm and the decoder's renderer, several times. It has its own frozen copy
// of the model as the stage found it, so it can run during a step and its results can be cached.
type Rerenderer struct {
	cache      *Cache
	decoder    *registry.Decoder
	id         string
	loadFrozen func() (*model.Model, error)

	mu      sync.Mutex
	frozen  *model.Model // nil until it is needed
	sources []Source     // by the number of passes
}

// NewRerenderer returns the rerenderer for m in a stage. vision is the source of m's tower.
func (c *Cache) NewRerenderer(ctx context.Context, loader *model.Loader, m *model.Model, s plan.Stage, vision Source) *Rerenderer {
	return &Rerenderer{
		cache: c, decoder: m.Decoder, sources: []Source{vision},
		id:         identity.Hash("redraw", s.ParentID, s.Decoder.TrainingFingerprint, s.Settings.Model.ImageTokens, m.Source.TowerKey),
		loadFrozen: func() (*model.Model, error) { return loader.Load(ctx, m.Source, model.Options{OnCPU: true}) },
	}
}

// Close frees the frozen model.
func (r *Rerenderer) Close() {
	if r.frozen != nil {
		r.frozen.Close()
	}
}

// Get returns the tower's features of sketches after passCount passes.
func (r *Rerenderer) Get(ctx context.Context, sketches ImageList, passCount int) ([]plugins.Features, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if passCount > 0 && !r.decoder.CanRender() {
		return nil, fmt.Errorf("decoder %s sets Picture.Redraws to %d, but it cannot render", r.decoder.Info().Name, passCount)
	}
	for pass := len(r.sources); pass <= passCount; pass++ {
		source, err := r.cache.openUnpooled(r.addPass(r.sources[pass-1]), identity.Hash(r.id, pass))
		if err != nil {
			return nil, err
		}
		r.sources = append(r.sources, source)
	}
	return r.sources[passCount].Get(ctx, sketches)
}

// addPass returns the encoder that renders the features of previous, and encodes the result.
func (r *Rerenderer) addPass(previous Source) EncoderFunc {
	return func(images []*picture.RGB) ([]plugins.Features, error) {
		originals := make([]picture.Source, len(images))
		for i, image := range images {
			originals[i] = image
		}
		encoded, err := previous.store.GetFeatures(previous.encoder, originals, previous.length)
		if err != nil {
			return nil, err
		}
		rendered, err := r.renderFeatures(encoded)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", model.ErrEncoderFailed, err)
		}
		return r.sources[0].encoder.Encode(rendered)
	}
}

func (r *Rerenderer) renderFeatures(encoded []plugins.Features) (_ []*picture.RGB, err error) {
	if r.frozen == nil {
		if r.frozen, err = r.loadFrozen(); err != nil {
			return nil, err
		}
	}
	tokens := make([]engine.Matrix, len(encoded))
	for i, f := range encoded {
		tokens[i] = f.Tokens
	}
	return r.frozen.RenderFeatures(r.decoder, tokens)
}

package model

import (
	"context"
	"errors"
	"fmt"

	"sketchlab/engine/picture"
	"sketchlab/experiments/config"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// ErrEncoderFailed is wrapped by an encoder's error that no particular image has caused.
var ErrEncoderFailed = errors.New("no image can be encoded")

// A LazyEncoder starts its plugin on first use, so that a warm feature cache needs no process.
type LazyEncoder struct {
	start   func() (*registry.Encoder, error)
	running *registry.Encoder
}

// NewLazyEncoder returns an encoder that will run on the loader's device.
func (l *Loader) NewLazyEncoder(ctx context.Context, plugin config.Plugin) *LazyEncoder {
	spec := getSpec(l.Device, plugins.KindEncoder, plugin)
	return &LazyEncoder{start: func() (*registry.Encoder, error) { return l.Registry.StartEncoder(ctx, spec) }}
}

// AttachEncoder returns a lazy encoder that is closed with the model.
func (m *Model) AttachEncoder(ctx context.Context, plugin config.Plugin) plugins.Encoder {
	encoder := m.loader.NewLazyEncoder(ctx, plugin)
	m.cleanups = append(m.cleanups, encoder.Close)
	return encoder
}

// Encode implements [plugins.Encoder]. It needs no lock, since a feature store serializes
// the calls to its encoder.
func (e *LazyEncoder) Encode(images []*picture.RGB) (encoded []plugins.Features, err error) {
	if e.running == nil {
		if e.running, err = e.start(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrEncoderFailed, err)
		}
	}
	if encoded, err = e.running.Encode(images); err == nil {
		return encoded, nil
	}
	black := &picture.RGB{Width: 64, Height: 64, Pix: make([]uint8, 64*64*3)}
	if _, controlErr := e.running.Encode([]*picture.RGB{black}); controlErr != nil {
		return nil, fmt.Errorf("%w: %w", ErrEncoderFailed, err)
	}
	if len(images) == 1 { // only a reproducible error may make a bad row
		return e.running.Encode(images)
	}
	return nil, err
}

// Close stops the plugin, if it was started.
func (e *LazyEncoder) Close() {
	if e.running != nil {
		e.running.Close()
	}
}

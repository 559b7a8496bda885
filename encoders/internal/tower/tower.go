// Package tower wraps a vision tower of package models as an encoder plugin.
package tower

import (
	"context"
	"os"

	"sketchlab/engine"
	"sketchlab/engine/device"
	"sketchlab/engine/hub"
	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A Model is a loaded tower.
type Model interface {
	Encode(images []*picture.RGB) ([]models.Features, error)
}

// SourceOption declares the option that [Open] reads.
func SourceOption(checkpoint string) plugins.Option {
	return plugins.Option{Name: "source", Default: checkpoint, Help: "a directory, a Hub id, or " + models.Tiny + " for a small seeded tower"}
}

// An Encoder is a [plugins.Encoder] and a [plugins.Fingerprinter]. It keeps its
// weights for as long as its process lives.
type Encoder struct {
	dir   *models.Folder
	model Model
}

// Open loads the tower that the source option names.
func Open[M Model](o plugins.Options, tiny *models.Folder, load func(engine.Backend, *models.Folder) (M, error)) (*Encoder, error) {
	dir := tiny
	if source := o.String("source"); source != models.Tiny {
		path, err := hub.Model(context.Background(), source, hub.LogTo(os.Stderr))
		if err != nil {
			return nil, err
		}
		if dir, err = models.OpenFolder(path); err != nil {
			return nil, err
		}
	}
	backend, err := device.OfHost()
	if err != nil {
		return nil, err
	}
	model, err := load(backend, dir)
	if err != nil {
		return nil, err
	}
	return &Encoder{dir, model}, nil
}

// Encode implements [plugins.Encoder].
func (e *Encoder) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	encoded, err := e.model.Encode(images)
	if err != nil {
		return nil, err
	}
	features := make([]plugins.Features, len(encoded))
	for i, f := range encoded {
		features[i] = plugins.Features{Tokens: f.Tokens, Grid: plugins.Grid{Rows: f.Rows, Cols: f.Cols}, Summary: f.Summary}
	}
	return features, nil
}

// Fingerprint implements [plugins.Fingerprinter].
func (e *Encoder) Fingerprint() (string, error) { return e.dir.Fingerprint() }

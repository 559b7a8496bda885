package registry

import (
	"cmp"
	"context"
	"fmt"

	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// An Encoder is a running [plugins.Encoder]. It is safe for concurrent use.
type Encoder struct {
	*instance
	// Guarded by instance.mu.
	featureSize int32 // of the first response; every later one must match
	probe       Probe
}

// StartEncoder starts an encoder. It runs until it is closed or ctx ends.
func (r *Registry) StartEncoder(ctx context.Context, spec Spec) (*Encoder, error) {
	p, _, err := r.startInstance(ctx, plugins.KindEncoder, spec)
	if err != nil {
		return nil, err
	}
	e := &Encoder{instance: p}
	if p.needsProbe() {
		if _, err := e.Probe(); err != nil {
			p.Close()
			return nil, err
		}
	}
	return e, nil
}

// Encode implements [plugins.Encoder].
func (e *Encoder) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	results := make([]plugins.Features, 0, len(images))
	for start, end := range wire.SplitBatch(len(images), func(i int) int { return len(images[i].Pix) }) {
		err := e.instance.call(newEncodeRequest(images[start:end]), func(response *wire.Reply) (err error) {
			results, err = e.appendFeatures(results, response, end-start)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func newEncodeRequest(images []*picture.RGB) *wire.Request {
	return &wire.Request{Call: &wire.Request_Encode{Encode: &wire.Encode{Pictures: wire.NewPictures(images)}}}
}

// appendFeatures validates the features of imageCount images and appends them to results.
func (e *Encoder) appendFeatures(results []plugins.Features, response *wire.Reply, imageCount int) ([]plugins.Features, error) {
	encoded := response.GetEncoded().GetFeatures()
	if len(encoded) != imageCount {
		return nil, fmt.Errorf("returned features for %d images, expected %d", len(encoded), imageCount)
	}
	for _, w := range encoded {
		f, err := e.parseFeatures(w)
		if err != nil {
			return nil, fmt.Errorf("features of image %d: %w", len(results), err)
		}
		results = append(results, f)
	}
	return results, nil
}

func (e *Encoder) parseFeatures(w *wire.Features) (f plugins.Features, err error) {
	f.Grid = parseGrid(w.Grid)
	f.Summary = wire.AsFloats(w.Summary)
	featureSize := w.Tokens.GetCols()
	if f.Grid.Rows < 1 || f.Grid.Cols < 1 || featureSize < 1 {
		return f, fmt.Errorf("invalid shape: grid=%d×%d, feature size=%d; all must be > 0", f.Grid.Rows, f.Grid.Cols, featureSize)
	}
	e.featureSize = cmp.Or(e.featureSize, featureSize)
	if featureSize != e.featureSize {
		return f, fmt.Errorf("feature size is %d, expected %d as in earlier features", featureSize, e.featureSize)
	}
	if f.Tokens, err = parseMatrix(w.Tokens, f.Grid.Len(), int(featureSize)); err != nil {
		return f, fmt.Errorf("tokens of a %d×%d grid: %w", f.Grid.Rows, f.Grid.Cols, err)
	}
	if f.Summary != nil && len(f.Summary) != f.Tokens.Cols {
		return f, fmt.Errorf("summary has %d values, expected the feature size, %d", len(f.Summary), featureSize)
	}
	if !areFinite(f.Tokens.Data, f.Summary) {
		return f, fmt.Errorf("a value is %w", ErrNotFinite)
	}
	return f, nil
}

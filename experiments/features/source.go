package features

import (
	"context"
	"errors"

	"sketchlab/engine/picture"
	"sketchlab/experiments/data"
	"sketchlab/experiments/model"
	"sketchlab/internal/featurecache"
	"sketchlab/plugins"
)

// An ImageList holds images with the ID of the row that each belongs to, for error messages.
type ImageList struct {
	images []picture.Source
	rowIDs []string
}

// Add appends the images of one row.
func (l *ImageList) Add(rowID string, images ...picture.Source) {
	for _, image := range images {
		l.images = append(l.images, image)
		l.rowIDs = append(l.rowIDs, rowID)
	}
}

// NewImageList returns the list of one row's images.
func NewImageList(rowID string, images ...picture.Source) (list ImageList) {
	list.Add(rowID, images...)
	return list
}

// ListSketches returns the sketches of samples.
func ListSketches(samples []data.IndexedSample) (list ImageList) {
	for _, sample := range samples {
		list.Add(sample.ID, sample.Sketches...)
	}
	return list
}

// ListInputImages returns the images of the samples' questions.
func ListInputImages(samples []data.IndexedSample) (list ImageList) {
	for _, sample := range samples {
		list.Add(sample.ID, sample.Images...)
	}
	return list
}

// ListAllImages returns the input images and the sketches of samples.
func ListAllImages(samples []data.IndexedSample) (list ImageList) {
	for _, sample := range samples {
		list.Add(sample.ID, sample.Images...)
		list.Add(sample.ID, sample.Sketches...)
	}
	return list
}

// wrapError attributes an error that one image has caused to its row.
func (l ImageList) wrapError(err error) error {
	imageErr, ok := errors.AsType[*featurecache.ImageError](err)
	if !ok || errors.Is(err, model.ErrEncoderFailed) || errors.Is(err, context.Canceled) {
		return err
	}
	return data.ClassifyImageError(l.rowIDs[imageErr.Index], imageErr.Err)
}

// An EncoderFunc adapts a function to [plugins.Encoder].
type EncoderFunc func([]*picture.RGB) ([]plugins.Features, error)

// Encode calls f.
func (f EncoderFunc) Encode(images []*picture.RGB) ([]plugins.Features, error) { return f(images) }

// A Source gives one encoder's features at one length, from the cache where it can.
type Source struct {
	store   *featurecache.Store
	encoder plugins.Encoder
	length  int
}

// Get returns the features of each image.
func (s Source) Get(ctx context.Context, list ImageList) ([]plugins.Features, error) {
	encoded, err := s.store.GetFeatures(s.bindContext(ctx), list.images, s.length)
	return encoded, list.wrapError(err)
}

// Warm caches the features of each image, and reports whether the cache had space for them.
func (s Source) Warm(ctx context.Context, list ImageList) (hasSpace bool, err error) {
	hasSpace, err = s.store.Warm(s.bindContext(ctx), list.images, s.length)
	return hasSpace, list.wrapError(err)
}

// bindContext returns an encoder that fails once ctx is canceled.
func (s Source) bindContext(ctx context.Context) EncoderFunc {
	return func(images []*picture.RGB) ([]plugins.Features, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return s.encoder.Encode(images)
	}
}

// A WarmSet records which sets of images have been cached for which sources.
type WarmSet map[warmKey]bool

type warmKey struct {
	imagesID        string
	vision, targets *featurecache.Store
}

// Add records a set of images, and reports whether it is new. Either source may be zero.
func (w WarmSet) Add(imagesID string, vision, targets Source) (isNew bool) {
	key := warmKey{imagesID, vision.store, targets.store}
	isNew = !w[key]
	w[key] = true
	return isNew
}

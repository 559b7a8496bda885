// Package features encodes images, and pools and caches their features and the latent
// targets that are made from them.
package features

import (
	"context"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/device"
	"sketchlab/engine/picture"
	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/memo"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/internal/backbone"
	"sketchlab/internal/featurecache"
	"sketchlab/plugins"
)

// ChunkSize is the number of rows whose features are computed together outside a training step.
const ChunkSize = 32

// A Cache opens the [Source] of each encoder. It is safe for concurrent use.
type Cache struct {
	disk   *featurecache.Cache
	device device.Device
	stores memo.Map[*featurecache.Store]
}

// NewCache returns the configured cache, for features that are computed on target.
func NewCache(c config.Cache, target device.Device) *Cache {
	return &Cache{disk: featurecache.New(c.Dir, int64(c.MaxGB*1e9)), device: target}
}

// Refresh finds the features that other processes have added.
func (c *Cache) Refresh() error { return c.disk.Refresh() }

// Close closes the cache's files.
func (c *Cache) Close() error { return c.disk.Close() }

// addDeviceSuffix separates a GPU's features, whose matmuls are in bf16, from the CPU's. A
// job's results then do not depend on which device warmed the cache.
func (c *Cache) addDeviceSuffix(key string) string {
	if c.device.CUDA {
		return key + "-" + device.CUDA
	}
	return key
}

func (c *Cache) openSource(encoder plugins.Encoder, key string, length int, storedLengths []int) (Source, error) {
	store, err := c.stores.Get([]any{key, storedLengths}, func() (*featurecache.Store, error) { return c.disk.OpenStore(key, storedLengths) })
	return Source{store: store, encoder: encoder, length: length}, err
}

// OpenDeviceIndependent returns the source of an encoder whose output is equal on all devices.
func (c *Cache) OpenDeviceIndependent(encoder plugins.Encoder, key string) (Source, error) {
	return c.openSource(encoder, key, featurecache.Unpooled, nil)
}

func (c *Cache) openUnpooled(encoder plugins.Encoder, key string) (Source, error) {
	return c.openSource(encoder, c.addDeviceSuffix(key), featurecache.Unpooled, nil)
}

// OpenPooled returns the source of a sketch encoder's features, pooled to the targets' length.
func (c *Cache) OpenPooled(encoder plugins.Encoder, spec plan.TargetSpec) (Source, error) {
	return c.openSource(encoder, c.addDeviceSuffix(spec.Encoder.CacheKey), spec.Targets.Tokens, spec.PooledLengths)
}

// OpenVision returns the source of the vision tower's features.
func (c *Cache) OpenVision(m *model.Model, limits config.ImageTokenLimits) (Source, error) {
	tower, fingerprint, err := identifyTower(m, limits)
	if err != nil {
		return Source{}, err
	}
	return c.openUnpooled(tower, fingerprint+m.Source.TowerKey)
}

// OpenVisionShapes is [Cache.OpenVision] for a caller that needs only the number of tokens.
func (c *Cache) OpenVisionShapes(m *model.Model, limits config.ImageTokenLimits) (Source, error) {
	if m.Metadata.Tower.Exists() { // a plugin must encode an image to tell, so its features are worth keeping
		return c.OpenVision(m, limits)
	}
	tower, fingerprint, err := identifyTower(m, limits)
	if err != nil {
		return Source{}, err
	}
	return c.OpenDeviceIndependent(EncoderFunc(tower.InferShapes), "outline-"+fingerprint)
}

func identifyTower(m *model.Model, limits config.ImageTokenLimits) (backbone.Tower, string, error) {
	tower, err := m.GetTower(limits)
	if err != nil {
		return nil, "", err
	}
	fingerprint, err := tower.Fingerprint()
	return tower, fingerprint, err
}

// CheckDecodable returns a [data.BadRowError] if an image cannot be decoded. It caches one
// zero for each valid image, so that none is decoded twice.
func (c *Cache) CheckDecodable(ctx context.Context, images ImageList) error {
	source, err := c.OpenDeviceIndependent(EncoderFunc(func(decoded []*picture.RGB) ([]plugins.Features, error) {
		return slices.Repeat([]plugins.Features{{Tokens: engine.NewMatrix(1, 1)}}, len(decoded)), nil
	}), "decodable")
	if err == nil {
		_, err = source.Warm(ctx, images)
	}
	return err
}

package featurecache

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"sketchlab/engine/parallel"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// Unpooled is the length that requests all of an image's tokens, with their grid.
const Unpooled = 0

// A batch ends at maxBatchImages images or once it reaches maxBatchBytes of pixels, which
// bounds memory for large images.
const (
	maxBatchImages = 64
	maxBatchBytes  = 8 << 20
)

// A Store is one encoder's part of a cache. It is safe for concurrent use.
type Store struct {
	cache   *Cache
	prefix  string
	lengths []int

	mu         sync.Mutex
	index      map[recordKey][]record // a key has several records if one is corrupt or two processes wrote it
	shard      *os.File               // being written
	written    int64
	unsynced   []*os.File
	overflowed bool // features were dropped because the cache is full
}

// An ImageError is the failure to decode or encode the requested image at Index.
type ImageError struct {
	Index int
	Err   error
}

func (e *ImageError) Error() string { return e.Err.Error() }
func (e *ImageError) Unwrap() error { return e.Err }

// OpenStore opens the features of the encoder with the given fingerprint. Whenever a
// image has to be encoded, it is pooled to each of lengths and stored at all of
// them, so that a sweep over lengths encodes it once.
func (c *Cache) OpenStore(fingerprint string, lengths []int) (*Store, error) {
	prefix := formatShardPrefix(fingerprint)
	s := &Store{cache: c, prefix: prefix, lengths: lengths}
	if err := s.reloadIndex(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stores = append(c.stores, s)
	return s, nil
}

// Refresh indexes the records that other processes have written. A process on another host
// must have called [Cache.Sync].
func (c *Cache) Refresh() error {
	for _, s := range c.listStores() {
		if err := s.reloadIndex(); err != nil {
			return err
		}
	}
	return nil
}

// Sync flushes the written shards to the disk or file server.
func (c *Cache) Sync() error {
	var errs []error
	for _, s := range c.listStores() {
		s.mu.Lock()
		errs = append(errs, s.syncShards())
		s.mu.Unlock()
	}
	return errors.Join(errs...)
}

func (c *Cache) listStores() []*Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.stores)
}

func (s *Store) reloadIndex() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	index, err := s.cache.loadIndex(s.prefix)
	if err != nil {
		return fmt.Errorf("reading the feature cache: %w", err)
	}
	s.index = index
	return nil
}

func (s *Store) syncShards() error {
	for ; len(s.unsynced) > 0; s.unsynced = s.unsynced[1:] {
		if err := s.unsynced[0].Sync(); err != nil {
			return fmt.Errorf("writing the feature cache: %w", err)
		}
	}
	return nil
}

// GetFeatures returns each image's features, pooled to length, and computes missing ones with
// encoder. Images with equal keys share one result.
func (s *Store) GetFeatures(encoder plugins.Encoder, images []picture.Source, length int) ([]plugins.Features, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	features := make([]plugins.Features, len(images))
	first := make(map[picture.Key]int, len(images))
	keys := make([]picture.Key, len(images))
	var missing []int
	for i, p := range images {
		keys[i] = p.Key()
		if _, seen := first[keys[i]]; seen {
			continue
		}
		first[keys[i]] = i
		var stored bool
		if features[i], stored = s.readFeatures(recordKey{keys[i], length}); !stored {
			missing = append(missing, i)
		}
	}
	for len(missing) > 0 {
		decoded, err := decodeBatch(images, missing)
		if err != nil {
			return nil, err
		}
		batch := missing[:len(decoded)]
		missing = missing[len(decoded):]
		encoded, err := encodeBatch(encoder, decoded, batch)
		if err != nil {
			return nil, err
		}
		for j, i := range batch {
			if features[i], err = poolFeatures(encoded[j], length); err != nil {
				return nil, err
			}
			if err := s.storeFeatures(keys[i], encoded[j], length, features[i]); err != nil {
				return nil, fmt.Errorf("writing the feature cache: %w", err)
			}
		}
	}
	for i, key := range keys {
		features[i] = features[first[key]]
	}
	return features, nil
}

// Warm computes and stores the missing features of images, and reports whether the cache has
// capacity for more.
func (s *Store) Warm(encoder plugins.Encoder, images []picture.Source, length int) (hasCapacity bool, err error) {
	var missing []picture.Source
	var indices []int
	s.mu.Lock()
	for i, p := range images {
		if s.index[recordKey{p.Key(), length}] == nil {
			missing = append(missing, p)
			indices = append(indices, i)
		}
	}
	s.mu.Unlock()
	_, err = s.GetFeatures(encoder, missing, length)
	if imageErr, ok := errors.AsType[*ImageError](err); ok {
		imageErr.Index = indices[imageErr.Index]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.overflowed, err
}

func (s *Store) readFeatures(key recordKey) (plugins.Features, bool) {
	for _, r := range s.index[key] {
		if f, valid := r.readFeatures(); valid {
			return f, true
		}
	}
	return plugins.Features{}, false
}

// decodeBatch decodes the images at a prefix of indices, up to the batch limits.
func decodeBatch(images []picture.Source, indices []int) ([]*picture.RGB, error) {
	indices = indices[:min(len(indices), maxBatchImages)]
	decoded := make([]*picture.RGB, len(indices))
	n := 0
	for size := 0; n < len(indices) && size < maxBatchBytes; {
		end := min(n+runtime.GOMAXPROCS(0), len(indices))
		err := parallel.ForEach(end-n, func(i int) (err error) {
			if decoded[n+i], err = images[indices[n+i]].Decode(); err != nil {
				return &ImageError{indices[n+i], err}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for ; n < end; n++ {
			size += len(decoded[n].Pix)
		}
	}
	return decoded[:n], nil
}

// encodeBatch runs encoder. If the batch fails, it encodes the images one by one to find the
// one that caused the error.
func encodeBatch(encoder plugins.Encoder, images []*picture.RGB, indices []int) ([]plugins.Features, error) {
	features, err := encoder.Encode(images)
	if err == nil {
		return features, nil
	}
	if len(images) == 1 {
		return nil, &ImageError{indices[0], err}
	}
	for j := range images {
		if _, err := encoder.Encode(images[j : j+1]); err != nil {
			return nil, &ImageError{indices[j], err}
		}
	}
	return nil, err
}

// storeFeatures stores an image's features at the requested length, and at the
// store's other lengths.
func (s *Store) storeFeatures(key picture.Key, encoded plugins.Features, length int, pooled plugins.Features) error {
	buf := appendRecord(nil, recordKey{key, length}, pooled)
	for i, other := range s.lengths {
		otherKey := recordKey{key, other}
		if other == length || s.index[otherKey] != nil || slices.Contains(s.lengths[:i], other) {
			continue
		}
		// A length above the feature count is an error only when it is requested.
		if f, err := poolFeatures(encoded, other); err == nil {
			buf = appendRecord(buf, otherKey, f)
		}
	}
	return s.writeRecords(buf)
}

// writeRecords appends complete records to the current shard, if the cache has capacity.
func (s *Store) writeRecords(records []byte) error {
	hasCapacity, err := s.cache.reserveBytes(int64(len(records)))
	if !hasCapacity {
		s.overflowed = true
		return err
	}
	if s.shard == nil || s.written >= s.cache.shardSize() {
		if s.shard, err = s.cache.createShard(s.prefix); err != nil {
			return err
		}
		s.written = 0
	}
	if !slices.Contains(s.unsynced, s.shard) {
		s.unsynced = append(s.unsynced, s.shard)
	}
	if _, err := s.shard.WriteAt(records, s.written); err != nil {
		return err
	}
	for len(records) > 0 {
		key, r, _ := parseHeader(records[:headerSize], s.shard, s.written)
		s.index[key] = append(s.index[key], r)
		records = records[r.endOffset()-s.written:]
		s.written = r.endOffset()
	}
	return nil
}

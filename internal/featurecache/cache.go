// Package featurecache keeps the features of frozen encoders on disk, by
// encoder fingerprint and image content.
//
// Processes may share a cache without locks: each appends only to its own shards, every record
// has a checksum, and a deleted shard stays readable through open file descriptors. Missing or
// corrupt records are recomputed.
package featurecache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	shardSuffix  = ".features"
	maxShardSize = 1 << 30
)

// shardName matches the names that createShard gives to shards.
var shardName = regexp.MustCompile(`^[0-9a-f]{32}-[0-9]+` + regexp.QuoteMeta(shardSuffix) + `$`)

// A Cache is a directory of shards with a size limit. It is safe for
// concurrent use.
type Cache struct {
	dir   string
	limit int64

	mu            sync.Mutex
	stores        []*Store
	shards        map[string]*os.File // the open shards, by name
	reservedBytes int64               // bytes that may be written before the directory size is recomputed
	isFull        bool                // the open shards fill the cache
}

// New returns the cache in dir, which holds up to limit bytes. The directory is
// created when the first features are stored.
func New(dir string, limit int64) *Cache {
	return &Cache{dir: dir, limit: limit, shards: map[string]*os.File{}}
}

// Close closes the shards. The cache's stores may not be used afterwards.
func (c *Cache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, shard := range c.shards {
		errs = append(errs, shard.Close())
	}
	clear(c.shards)
	return errors.Join(errs...)
}

// formatShardPrefix returns the file name prefix of an encoder's shards.
func formatShardPrefix(fingerprint string) string {
	sum := sha256.Sum256([]byte(fingerprint))
	return fmt.Sprintf("%x-", sum[:16])
}

// shardSize is small enough that evicting a shard removes only a small fraction of the cache.
func (c *Cache) shardSize() int64 { return min(c.limit/16, maxShardSize) }

// listShards returns the shards in the directory, least recently used first.
func (c *Cache) listShards() ([]fs.FileInfo, error) {
	files, err := os.ReadDir(c.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var shards []fs.FileInfo
	for _, file := range files {
		// Another process may have just evicted the file.
		if info, err := file.Info(); err == nil && c.isShard(info) {
			shards = append(shards, info)
		}
	}
	slices.SortFunc(shards, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return shards, nil
}

// isShard reports whether the cache wrote a file: the directory may also hold a
// user's files. A shard has a name from createShard, and starts with a valid header.
func (c *Cache) isShard(info fs.FileInfo) bool {
	if !info.Mode().IsRegular() || !shardName.MatchString(info.Name()) {
		return false
	}
	if c.shards[info.Name()] != nil {
		return true
	}
	file, err := os.Open(filepath.Join(c.dir, info.Name()))
	if err != nil {
		return errors.Is(err, fs.ErrPermission) // another user's shard counts towards the limit
	}
	defer file.Close()
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return false
	}
	_, _, valid := parseHeader(header, file, 0)
	return valid
}

// loadIndex indexes the shards whose names begin with prefix, and marks them as used.
func (c *Cache) loadIndex(prefix string) (map[recordKey][]record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	infos, err := c.listShards()
	if err != nil {
		return nil, err
	}
	index := map[recordKey][]record{}
	for _, info := range infos {
		name := info.Name()
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if c.shards[name] == nil {
			shard, err := os.Open(filepath.Join(c.dir, name))
			if err != nil {
				continue // evicted meanwhile, or another user's
			}
			c.shards[name] = shard
			_ = os.Chtimes(shard.Name(), time.Time{}, time.Now()) // only the order of eviction depends on it
		}
		scanShard(c.shards[name], index)
	}
	return index, nil
}

// createShard creates an empty shard whose name starts with prefix.
func (c *Cache) createShard(prefix string) (*os.File, error) {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return nil, err
	}
	shard, err := os.CreateTemp(c.dir, prefix+"*"+shardSuffix)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shards[filepath.Base(shard.Name())] = shard
	return shard, nil
}

// reserveBytes reports whether size more bytes may be written, after evicting the least
// recently used shards. Open shards are never evicted: training reads its samples cyclically,
// so LRU would always evict the next record needed.
func (c *Cache) reserveBytes(size int64) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size > c.reservedBytes && !c.isFull && size <= c.limit {
		infos, err := c.listShards()
		if err != nil {
			return false, err
		}
		required := max(size, c.shardSize())
		free := c.limit
		for _, info := range infos {
			free -= info.Size()
		}
		for _, info := range infos {
			if free < required && c.shards[info.Name()] == nil && os.Remove(filepath.Join(c.dir, info.Name())) == nil {
				free += info.Size()
			}
		}
		c.reservedBytes = min(required, free)
		c.isFull = free < required
	}
	if size > c.reservedBytes {
		return false, nil
	}
	c.reservedBytes -= size
	return true, nil
}

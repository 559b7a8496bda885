package weights

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A Checkpoint is a set of named tensors in one or more mapped files. It may be
// read from several goroutines at once.
type Checkpoint struct {
	path         string // for messages
	name         string
	files        []*mappedFile
	fileByTensor map[string]*mappedFile // by name
}

// Open opens the weights of a Hugging Face directory, in one file or sharded.
func Open(dir string) (*Checkpoint, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	name, err := Select(func(name string) bool {
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name })
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	open := openFile
	if name == PickleName || name == PickleIndexName {
		open = openPickledFile
	}
	if IsIndex(name) {
		return openShards(filepath.Join(dir, name), open)
	}
	return openSingle(filepath.Join(dir, name), open)
}

// OpenFile opens one safetensors file.
func OpenFile(path string) (*Checkpoint, error) { return openSingle(path, openFile) }

// An opener opens a file of one format.
type opener func(path string) (*mappedFile, error)

func openSingle(path string, open opener) (*Checkpoint, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{path: path, name: filepath.Base(path), files: []*mappedFile{f}, fileByTensor: map[string]*mappedFile{}}
	for name := range f.header.entries {
		c.fileByTensor[name] = f
	}
	return c, nil
}

func openShards(indexPath string, open opener) (*Checkpoint, error) {
	index, err := ReadIndex(indexPath)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(indexPath)
	c := &Checkpoint{path: dir, name: filepath.Base(indexPath), fileByTensor: map[string]*mappedFile{}}
	shards := map[string]*mappedFile{}
	for _, shard := range index.Shards() {
		f, err := open(filepath.Join(dir, shard))
		if err != nil {
			_ = c.Close()
			return nil, err
		}
		c.files = append(c.files, f)
		shards[shard] = f
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		f := shards[index[name]]
		if _, ok := f.header.entries[name]; !ok {
			_ = c.Close()
			return nil, fmt.Errorf("%s: no tensor %q, although %s maps it to this file", f.path, name, c.name)
		}
		c.fileByTensor[name] = f
	}
	return c, nil
}

// Name returns the base name of the file or the index that was opened.
func (c *Checkpoint) Name() string { return c.name }

// Names returns the tensors' names, sorted.
func (c *Checkpoint) Names() []string { return slices.Sorted(maps.Keys(c.fileByTensor)) }

// Has reports whether there is a tensor of that name.
func (c *Checkpoint) Has(name string) bool { return c.fileByTensor[name] != nil }

// Tensor returns the named tensor. Its Data is read-only, aligned to its
// element size, and valid until Close.
func (c *Checkpoint) Tensor(name string) (Tensor, error) {
	if !c.Has(name) {
		return Tensor{}, fmt.Errorf("%s: no tensor %q", c.path, name)
	}
	return c.fileByTensor[name].readTensor(name)
}

// Locate returns the file and the name of a tensor that c has, for messages.
func (c *Checkpoint) Locate(name string) string {
	return fmt.Sprintf("%s: tensor %q", c.fileByTensor[name].path, name)
}

// Files returns the paths of the files that hold tensors, sorted.
func (c *Checkpoint) Files() []string {
	paths := make([]string, len(c.files))
	for i, f := range c.files {
		paths[i] = f.path
	}
	return paths
}

// Metadata returns the free-form text of the files' headers.
func (c *Checkpoint) Metadata() map[string]string {
	metadata := map[string]string{}
	for _, f := range c.files {
		maps.Copy(metadata, f.header.metadata)
	}
	return metadata
}

// Release evicts the files' pages from the process's resident memory. The tensors
// stay valid, and are paged in again when read.
func (c *Checkpoint) Release() {
	for _, f := range c.files {
		f.releasePages()
	}
}

// Close unmaps the files. Closing again does nothing.
func (c *Checkpoint) Close() error {
	var err error
	for _, f := range c.files {
		err = errors.Join(err, f.close())
	}
	c.files, c.fileByTensor = nil, nil
	return err
}

package weights

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Pickle holds the tensors of a memory-mapped file that torch.save wrote: a state dict,
// alone or under the key "state_dict". Nothing in the file is ever executed.
type Pickle struct {
	path    string
	mapped  []byte
	records map[string]*zip.File // by their name below the archive's root directory
	tensors map[string]*pickledTensor
}

// OpenPickle opens a file that torch.save wrote, and removes prefix from the names that have it.
func OpenPickle(path, prefix string) (*Pickle, error) {
	mapped, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	p := &Pickle{path: path, mapped: mapped}
	if err := p.parseArchive(prefix); err != nil {
		_ = p.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func (p *Pickle) parseArchive(prefix string) error {
	if bytes.HasPrefix(p.mapped, []byte(lfsPointerPrefix)) {
		return errLFSPointer
	}
	archive, err := zip.NewReader(bytes.NewReader(p.mapped), int64(len(p.mapped)))
	if err != nil {
		return errors.New("not a whole checkpoint in the zip format that torch.save writes since PyTorch 1.6")
	}
	p.records = map[string]*zip.File{}
	p.tensors = map[string]*pickledTensor{}
	for _, f := range archive.File {
		_, name, _ := strings.Cut(f.Name, "/")
		p.records[name] = f
	}
	if order, err := p.readRecord("byteorder"); err == nil && string(order) != "little" {
		return fmt.Errorf("byteorder is %.20q; only little-endian checkpoints are supported", order)
	}
	data, err := p.readRecord("data.pkl")
	if err != nil {
		return err
	}
	// torch.save can be configured to leave checksums at zero.
	if sum := p.records["data.pkl"].CRC32; sum != 0 && sum != crc32.ChecksumIEEE(data) {
		return errCorruptPickle
	}
	tensors, err := unpickle(data)
	for name, t := range tensors {
		p.tensors[strings.TrimPrefix(name, prefix)] = t
	}
	return err
}

// readRecord returns a file of the archive, without copying it.
func (p *Pickle) readRecord(name string) ([]byte, error) {
	f := p.records[name]
	if f == nil {
		return nil, fmt.Errorf("the archive has no %q", name)
	}
	offset, err := f.DataOffset()
	switch size := uint64(len(p.mapped)); {
	case f.Method != zip.Store:
		return nil, fmt.Errorf("%q is compressed, which torch.save never does", name)
	case err != nil || uint64(offset) > size || f.UncompressedSize64 > size-uint64(offset):
		return nil, fmt.Errorf("%q is corrupt", name)
	}
	return p.mapped[offset:][:f.UncompressedSize64], nil
}

// Has reports whether there is a tensor of that name.
func (p *Pickle) Has(name string) bool { return p.tensors[name] != nil }

// Tensor is like [Checkpoint.Tensor].
func (p *Pickle) Tensor(name string) (Tensor, error) {
	if !p.Has(name) {
		return Tensor{}, fmt.Errorf("%s: no tensor %q", p.path, name)
	}
	t, err := p.readTensor(p.tensors[name])
	if err != nil {
		return t, fmt.Errorf("%s: %w", p.Locate(name), err)
	}
	return t, nil
}

func (p *Pickle) readTensor(t *pickledTensor) (Tensor, error) {
	dtype, ok := storageTypes[t.storage.class]
	if !ok {
		return Tensor{}, fmt.Errorf("its storage class is %s; only float32, bfloat16 and float16 are supported", t.storage.class)
	}
	data, err := p.readRecord(path.Join("data", t.storage.key))
	if err != nil {
		return Tensor{}, err
	}
	newBoundsError := func() error {
		return fmt.Errorf("shape %v at offset %d is outside its storage of %d bytes", t.shape, t.offset, len(data))
	}
	available := len(data)/dtype.Size() - t.offset
	count := 1
	if t.offset < 0 || available < 1 {
		return Tensor{}, newBoundsError()
	}
	for i, dimension := range slices.Backward(t.shape) {
		switch {
		case dimension < 1 || dimension > available/count:
			return Tensor{}, newBoundsError()
		case dimension > 1 && t.strides[i] != count:
			return Tensor{}, fmt.Errorf("shape %v with strides %v is not contiguous", t.shape, t.strides)
		}
		count *= dimension
	}
	return Tensor{dtype, slices.Clone(t.shape), ensureAligned(dtype, data[t.offset*dtype.Size():][:count*dtype.Size()])}, nil
}

// Locate returns the file and the name of a tensor, for messages.
func (p *Pickle) Locate(name string) string { return fmt.Sprintf("%s: tensor %q", p.path, name) }

// Close unmaps the file.
func (p *Pickle) Close() error { return unix.Munmap(p.mapped) }

package weights

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"sketchlab/engine"
)

// A mappedFile is one memory-mapped file of tensors.
type mappedFile struct {
	header header
	path   string
	mapped []byte
	// pickle is set for torch.save's format, and then the header holds only names.
	pickle *Pickle
}

func openFile(path string) (*mappedFile, error) {
	mapped, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	f := &mappedFile{path: path, mapped: mapped}
	if f.header, err = parseHeader(mapped); err != nil {
		_ = f.close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func openPickledFile(path string) (*mappedFile, error) {
	p, err := OpenPickle(path, "")
	if err != nil {
		return nil, err
	}
	f := &mappedFile{header: header{entries: map[string]headerEntry{}}, path: path, mapped: p.mapped, pickle: p}
	for name := range p.tensors {
		f.header.entries[name] = headerEntry{}
	}
	return f, nil
}

func mapFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s: a directory, not a safetensors file", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	mapped, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	return mapped, nil
}

func (f *mappedFile) readTensor(name string) (Tensor, error) {
	if f.pickle != nil {
		return f.pickle.Tensor(name)
	}
	e := f.header.entries[name]
	t, ok := dtypes[e.DType]
	if !ok {
		return Tensor{}, fmt.Errorf("%s: tensor %q is of type %q; only F32, BF16 and F16 are supported", f.path, name, e.DType)
	}
	return Tensor{t, slices.Clone(e.Shape), ensureAligned(t, f.header.body[e.Offsets[0]:e.Offsets[1]])}, nil
}

// ensureAligned copies data unless it is aligned. Neither format guarantees alignment.
func ensureAligned(t engine.DType, data []byte) []byte {
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(t.Size()) != 0 {
		return bytes.Clone(data)
	}
	return slices.Clip(data)
}

func (f *mappedFile) releasePages() {
	_ = unix.Madvise(f.mapped, unix.MADV_DONTNEED) // a hint, so an error is harmless
}

func (f *mappedFile) close() error { return unix.Munmap(f.mapped) }

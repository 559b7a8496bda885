package wire

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// FilePrefix starts the name of every file in the socket's directory.
const FilePrefix = "plugin"

// A Message is a [*Request] or a [*Reply].
type Message interface {
	// listUnsplittableMatrices returns the matrices of a call that cannot be split into
	// batches.
	listUnsplittableMatrices() []*Matrix
}

func (r *Request) listUnsplittableMatrices() (matrices []*Matrix) {
	switch call := r.GetCall().(type) {
	case *Request_Step:
		for _, s := range call.Step.States {
			if s.Context != nil {
				matrices = append(matrices, s.Context)
			}
		}
	case *Request_Forward:
		return []*Matrix{call.Forward.Hidden, call.Forward.Context}
	case *Request_Backward:
		return []*Matrix{call.Backward.Gradient}
	case *Request_Learn:
		return call.Learn.Latents
	case *Request_Render:
		return call.Render.Latents
	}
	return matrices
}

func (r *Reply) listUnsplittableMatrices() []*Matrix {
	switch result := r.GetResult().(type) {
	case *Reply_Predicted:
		return []*Matrix{result.Predicted}
	case *Reply_Gradients:
		return []*Matrix{result.Gradients.Hidden, result.Gradients.Context}
	}
	return nil
}

// Send passes message to send, with matrices beyond the size limit moved to files in dir. It
// restores message before it returns.
func Send[M Message](message M, dir string, send func(M) error) error {
	remainingBytes := maxMessageBytes
	for _, m := range message.listUnsplittableMatrices() {
		data := m.GetData()
		if len(data) <= remainingBytes {
			remainingBytes -= len(data)
			continue
		}
		f, err := os.CreateTemp(dir, FilePrefix+"-matrix")
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		m.Data, m.File = nil, filepath.Base(f.Name())
		defer func() { m.Data, m.File = data, "" }()
	}
	return send(message)
}

// ReadMatrixFiles loads the matrices that message refers to by file name, and removes the
// files.
func ReadMatrixFiles(message Message, dir string) (err error) {
	for _, m := range message.listUnsplittableMatrices() {
		if m.GetFile() == "" {
			continue
		}
		path := filepath.Join(dir, filepath.Base(m.File))
		if m.Data, err = os.ReadFile(path); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// A Mapping is a part's memory-mapped file, shared by the host and the plugin. It stays valid
// after the file is unlinked or the other process exits.
type Mapping struct {
	Values, Gradients []float32
	memory            []byte
}

// NewMapping creates and maps a file in dir for count weights, and also returns its name.
func NewMapping(dir string, count int) (Mapping, string, error) {
	// Writing to a mapping on a full disk raises SIGBUS instead of returning an error.
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return Mapping{}, "", err
	}
	if disk.Bavail*uint64(disk.Bsize) < uint64(8*count) {
		return Mapping{}, "", fmt.Errorf("%s has insufficient free space for %d MB of weights and gradients: set TMPDIR to a larger directory", filepath.Dir(dir), 8*count/1e6)
	}
	f, err := os.CreateTemp(dir, FilePrefix+"-part")
	if err != nil {
		return Mapping{}, "", err
	}
	defer f.Close()
	if err := f.Truncate(int64(8 * count)); err != nil {
		return Mapping{}, "", err
	}
	m, err := mapFile(f, count)
	return m, filepath.Base(f.Name()), err
}

// OpenMapping maps the named file of count weights in dir, and unlinks it.
func OpenMapping(dir, name string, count int) (Mapping, error) {
	f, err := os.OpenFile(filepath.Join(dir, filepath.Base(name)), os.O_RDWR, 0)
	if err != nil {
		return Mapping{}, err
	}
	defer f.Close()
	stat, err := f.Stat()
	if err != nil {
		return Mapping{}, err
	}
	if stat.Size() != int64(8*count) {
		return Mapping{}, fmt.Errorf("weight file has %d bytes, expected %d for the values and gradients of %d weights", stat.Size(), 8*count, count)
	}
	if err := os.Remove(f.Name()); err != nil {
		return Mapping{}, err
	}
	return mapFile(f, count)
}

func mapFile(f *os.File, count int) (Mapping, error) {
	memory, err := unix.Mmap(int(f.Fd()), 0, 8*count, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return Mapping{}, fmt.Errorf("mapping %s: %w", f.Name(), err)
	}
	return Mapping{AsFloats(memory[:4*count]), AsFloats(memory[4*count:]), memory}, nil
}

// Close releases the memory and empties m.
func (m *Mapping) Close() {
	_ = unix.Munmap(m.memory) // fails only if m is empty already
	*m = Mapping{}
}

//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

type uniqueID struct{ bytes [128]byte }

var nccl struct {
	errorString  func(status int32) string
	uniqueID     func(id *uniqueID) int32
	commInitRank func(communicator *uintptr, size int32, id uniqueID, rank int32) int32
	abort        func(communicator uintptr) int32
	reduce       func(src, dst cu.DevicePtr, count uint64, dataType, op, root int32, communicator, stream uintptr) int32
	broadcast    func(src, dst cu.DevicePtr, count uint64, dataType, root int32, communicator, stream uintptr) int32
}

// From nccl.h.
const (
	ncclSum     = 0
	ncclFloat32 = 7
)

var loadNCCL = sync.OnceValue(func() error {
	err := bindSymbols([]string{"libnccl.so.2"}, map[string]any{
		"ncclGetErrorString": &nccl.errorString,
		"ncclGetUniqueId":    &nccl.uniqueID,
		"ncclCommInitRank":   &nccl.commInitRank,
		"ncclCommAbort":      &nccl.abort,
		"ncclReduce":         &nccl.reduce,
		"ncclBroadcast":      &nccl.broadcast,
	})
	if err != nil {
		return fmt.Errorf("loading NCCL, which several GPUs need: %w", err)
	}
	return nil
})

func convertNCCLStatus(status int32) error {
	if status == 0 {
		return nil
	}
	return errors.New("NCCL: " + nccl.errorString(status))
}

// NewUniqueID returns the NCCL ID that one rank sends to all others, for [Backend.Join].
func NewUniqueID() ([]byte, error) {
	if err := loadNCCL(); err != nil {
		return nil, err
	}
	var id uniqueID
	err := convertNCCLStatus(nccl.uniqueID(&id))
	return id.bytes[:], err
}

// Join waits for all size ranks, each on its own GPU, and returns their
// collective. It operates on b's tensors and is ordered on b's stream.
func (b *Backend) Join(id []byte, rank, size int) (engine.Collective, error) {
	var unique uniqueID
	if len(id) != len(unique.bytes) {
		return nil, fmt.Errorf("got an NCCL ID of %d bytes, expected %d", len(id), len(unique.bytes))
	}
	copy(unique.bytes[:], id)
	if err := loadNCCL(); err != nil {
		return nil, err
	}
	c := &collective{backend: b}
	err := b.tryCall(func() {
		b.releaseIdleBlocks() // NCCL allocates outside the pool
		b.checkError("joining the other ranks", convertNCCLStatus(nccl.commInitRank(&c.communicator, int32(size), unique, int32(rank))))
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

type collective struct {
	backend      *Backend
	communicator uintptr
}

func (c *collective) Reduce(x engine.Tensor, root int) {
	b := c.backend
	defer b.beginCall().endCall()
	ptr := b.prepareOutput(x)
	b.checkError("summing over ranks", convertNCCLStatus(nccl.reduce(ptr, ptr, uint64(x.Len()), ncclFloat32, ncclSum, int32(root), c.communicator, b.streamHandle())))
}

func (c *collective) Broadcast(x engine.Tensor, root int) {
	b := c.backend
	defer b.beginCall().endCall()
	ptr := b.prepareOutput(x)
	b.checkError("broadcasting", convertNCCLStatus(nccl.broadcast(ptr, ptr, uint64(x.Len()), ncclFloat32, int32(root), c.communicator, b.streamHandle())))
}

// closeTimeout is how long Close waits for enqueued work before it assumes that a rank is lost.
const closeTimeout = time.Minute

// Close aborts the communicator, since ncclCommDestroy would wait for other ranks.
func (c *collective) Close() {
	if b := c.backend; c.communicator != 0 {
		_ = b.tryCall(func() { // errors during cleanup are not recoverable
			for deadline := time.Now().Add(closeTimeout); errors.Is(b.stream.Query(), cu.NotReady) && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			nccl.abort(c.communicator)
		})
		c.communicator = 0
	}
}

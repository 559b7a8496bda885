//go:build mpi

package cluster

/*
#cgo pkg-config: mpi
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

// MPI's constants are macros, which cgo cannot always read. Its default error
// handler aborts the job, so no call returns an error.

static int init_mpi(int *rank, int *size) {
	int provided;
	MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);
	return provided >= MPI_THREAD_SERIALIZED;
}

static void abort_all(void) { MPI_Abort(MPI_COMM_WORLD, 1); }

// A blocking call would busy-wait for as long as, for example, rank 0 writes a file. This
// one polls with backoff: it sleeps for 1/16 of the elapsed time, and at most 5 ms.
static void gather_lengths(long long own, long long *all) {
	MPI_Request request;
	MPI_Iallgather(&own, 1, MPI_LONG_LONG, all, 1, MPI_LONG_LONG, MPI_COMM_WORLD, &request);
	double start_time = MPI_Wtime();
	for (int done; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) {
		double sleep_us = (MPI_Wtime() - start_time) * 1e6 / 16;
		if (sleep_us < 50) sched_yield();
		else usleep(sleep_us < 5000 ? sleep_us : 5000);
	}
}

static void gather_bytes(void *all, const int *lengths, const int *offsets) {
	MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, lengths, offsets, MPI_BYTE, MPI_COMM_WORLD);
}

static void reduce(void *x, int n, int root, int rank) {
	MPI_Reduce(rank == root ? MPI_IN_PLACE : x, rank == root ? x : NULL, n, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
}

static void broadcast(void *x, int n, int root) { MPI_Bcast(x, n, MPI_FLOAT, root, MPI_COMM_WORLD); }
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/ranks"
)

// HasMPI reports whether this program was built with MPI.
const HasMPI = true

// maxChunkBytes bounds the bytes of a tensor in one call. MPI's counts are ints, which a
// 7B model overflows, and its temporaries are as large as the reduced buffer.
const maxChunkBytes = 4 << 20

// initMPI initializes MPI. Any thread may then call it, one at a time, but the thread that
// initialized it must finalize it, so one goroutine stays locked to that thread.
func initMPI(expectedSize int) (world, error) {
	var rank, size, serialized C.int
	handshake := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		serialized = C.init_mpi(&rank, &size)
		handshake <- struct{}{}
		<-handshake
		C.MPI_Finalize()
		close(handshake)
	}()
	<-handshake
	w := world{mpiTransport{int(rank), int(size)}, int(rank), func() {
		handshake <- struct{}{}
		<-handshake
	}}
	switch {
	case serialized == 0:
		w.finalize()
		return w, errors.New("its MPI library does not offer MPI_THREAD_SERIALIZED")
	case int(size) != expectedSize:
		w.finalize()
		return w, fmt.Errorf(`MPI counts %d; use "srun --mpi=pmix", or the mpirun of the MPI that this program was built with`, size)
	}
	return w, nil
}

// mpiTransport is a [ranks.Transport].
type mpiTransport struct{ rank, size int }

func (m mpiTransport) AllGather(message []byte) [][]byte {
	sizes := make([]C.longlong, m.size)
	C.gather_lengths(C.longlong(len(message)), &sizes[0])
	lengths := make([]C.int, m.size)
	offsets := make([]C.int, m.size)
	total := 0
	for rank, size := range sizes {
		lengths[rank], offsets[rank] = C.int(size), C.int(total)
		total += int(size)
	}
	if total > math.MaxInt32 {
		m.Abort(fmt.Errorf("all-gather of %d bytes exceeds MPI's limit of %d", total, math.MaxInt32))
	}
	all, messages := make([]byte, total), make([][]byte, m.size)
	for rank := range messages {
		messages[rank] = all[offsets[rank]:][:lengths[rank]]
	}
	copy(messages[m.rank], message)
	C.gather_bytes(unsafe.Pointer(unsafe.SliceData(all)), &lengths[0], &offsets[0])
	return messages
}

func (mpiTransport) Abort(cause error) {
	fmt.Fprintln(os.Stderr, "sketchlab:", cause)
	C.abort_all()
	os.Exit(1)
}

func (m mpiTransport) Connect(g *ranks.Group, b engine.Backend) (engine.Collective, error) {
	if host, ok := b.(*cpu.Backend); ok {
		return hostCollective{host, m.rank}, nil
	}
	return connectGPU(g, b)
}

// A hostCollective operates in place on the CPU backend's tensors.
type hostCollective struct {
	backend *cpu.Backend
	rank    int
}

func (c hostCollective) Reduce(x engine.Tensor, root int) {
	for data := range slices.Chunk(c.backend.Data(x), maxChunkBytes) {
		C.reduce(unsafe.Pointer(&data[0]), C.int(len(data)/4), C.int(root), C.int(c.rank))
	}
}

func (c hostCollective) Broadcast(x engine.Tensor, root int) {
	for data := range slices.Chunk(c.backend.Data(x), maxChunkBytes) {
		C.broadcast(unsafe.Pointer(&data[0]), C.int(len(data)/4), C.int(root))
	}
}

func (hostCollective) Close() {}

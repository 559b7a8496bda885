package cpu

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// grainSize is the minimum work per task, in elements of an elementwise kernel.
	grainSize = 8192
	// spinDuration is how long an idle thread spins before it sleeps. A wakeup takes longer than many
	// of a decode step's kernels, so this exceeds the latency of a latent step's plugin call.
	spinDuration = 500 * time.Microsecond
)

// A worker is one thread's kernels and scratch memory.
type worker struct {
	kernels *kernelSet
	index   int
	asleep  atomic.Bool
	wake    chan struct{}

	zeros, discard         scratchBuffer
	packedB, packedA, edge scratchBuffer // for GEMMs
	attention              attentionScratch
	inputs, outputs        scratchBuffer // for convolutions
}

// A threadPool runs tasks on the calling goroutine and on its worker goroutines.
type threadPool struct {
	workers []*worker // the first is the caller
	job     atomic.Pointer[job]
}

// A job is a set of indexed tasks. A job with a nil run stops the pool.
type job struct {
	run       func(w *worker, task int)
	taskCount int
	queues    []taskQueue // each holds an equal range of the tasks
	doneCount atomic.Int64
}

// A taskQueue counts its claimed tasks. It is padded to a cache line, against false sharing.
type taskQueue struct {
	claimed atomic.Int64
	_       [56]byte
}

func newThreadPool(k *kernelSet, threads int) *threadPool {
	p := &threadPool{workers: []*worker{{kernels: k}}}
	for i := 1; i < threads; i++ {
		w := &worker{kernels: k, index: i, wake: make(chan struct{}, 1)}
		p.workers = append(p.workers, w)
		go func() {
			for j := p.waitForJob(w, nil); j.run != nil; j = p.waitForJob(w, j) {
				j.runTasks(w)
			}
		}()
	}
	return p
}

func (p *threadPool) stop() { p.publish(&job{}) }

// runParallel runs tasks 0 to n-1 and waits for them. Each thread starts on its own range of tasks,
// so it reads the rows that it wrote last and does not contend with another thread's prefetches. It
// then steals from the others, so a descheduled thread delays at most one task.
func (p *threadPool) runParallel(n int, run func(w *worker, task int)) {
	p.dispatch(n, len(p.workers), run)
}

// runInOrder is like runParallel, but starts no task before those that precede it.
func (p *threadPool) runInOrder(n int, run func(w *worker, task int)) { p.dispatch(n, 1, run) }

func (p *threadPool) dispatch(n, queueCount int, run func(w *worker, task int)) {
	if n <= 1 || len(p.workers) == 1 {
		p.runSerial(n, run)
		return
	}
	j := &job{run: run, taskCount: n, queues: make([]taskQueue, min(queueCount, n))}
	p.publish(j)
	j.runTasks(p.workers[0])
	for spins := 1; j.doneCount.Load() < int64(n); spins++ {
		if spins%(1<<14) == 0 {
			runtime.Gosched()
		}
	}
}

// runSerial runs tasks that are too small to parallelize.
func (p *threadPool) runSerial(n int, run func(w *worker, task int)) {
	for task := range n {
		run(p.workers[0], task)
	}
}

// runRanges runs over [0, n) in near-equal ranges. cost is the work per item, in elements of an
// elementwise kernel.
func (p *threadPool) runRanges(n, cost int, run func(w *worker, start, end int)) {
	tasks := min(n, ceilDiv(n*cost, grainSize), 4*len(p.workers))
	p.runParallel(tasks, func(w *worker, task int) { run(w, task*n/tasks, (task+1)*n/tasks) })
}

// runRangeKernel is runRanges for the kernels of a decode step. It allocates a closure only if the
// work is large enough to parallelize.
func runRangeKernel[T interface {
	run(w *worker, start, end int)
}](p *threadPool, n, cost int, kernel T) {
	if n == 1 || n*cost <= grainSize {
		kernel.run(p.workers[0], 0, n)
		return
	}
	escaping := kernel
	p.runRanges(n, cost, func(w *worker, start, end int) { escaping.run(w, start, end) })
}

func (p *threadPool) publish(j *job) {
	p.job.Store(j)
	for _, w := range p.workers[1:] {
		if w.asleep.Load() && w.asleep.Swap(false) {
			w.wake <- struct{}{}
		}
	}
}

// waitForJob returns the first job after last. It yields while it spins, so that concurrent runs in
// one process share the cores.
func (p *threadPool) waitForJob(w *worker, last *job) *job {
	for idleSince := time.Now(); ; runtime.Gosched() {
		for range 1 << 14 {
			if j := p.job.Load(); j != last {
				return j
			}
		}
		if time.Since(idleSince) > spinDuration {
			w.asleep.Store(true)
			// If publish has cleared the flag, it sends on wake, and that must be received.
			if p.job.Load() == last || !w.asleep.Swap(false) {
				<-w.wake
			}
			idleSince = time.Now()
		}
	}
}

func (j *job) runTasks(w *worker) {
	for i := range j.queues {
		q := (w.index + i) % len(j.queues)
		first, count := splitRange(j.taskCount, 1, q, len(j.queues))
		for claimed := &j.queues[q].claimed; int(claimed.Load()) < count; {
			if task := int(claimed.Add(1)) - 1; task < count {
				j.run(w, first+task)
				j.doneCount.Add(1)
			}
		}
	}
}

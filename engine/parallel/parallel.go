// Package parallel runs independent tasks on all cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEach calls work for 0 to n-1, on all cores. Like a sequential loop, it returns the error with
// the lowest index and starts no task after an error. A panic is propagated to the caller.
func ForEach(n int, work func(i int) error) (firstErr error) {
	var next atomic.Int64
	var mu sync.Mutex
	failedIndex := n
	var panicked atomic.Pointer[any]
	runWorker := func() {
		defer func() {
			if cause := recover(); cause != nil {
				next.Store(int64(n))
				panicked.Store(&cause)
			}
		}()
		// Tasks start in order and run to completion, so none before a failed one is skipped.
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := work(i); err != nil {
				next.Store(int64(n))
				mu.Lock()
				if i < failedIndex {
					failedIndex = i
					firstErr = err
				}
				mu.Unlock()
			}
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), n) - 1 {
		workers.Go(runWorker)
	}
	runWorker()
	workers.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
	return firstErr
}

// For is [ForEach] for work that cannot fail.
func For(n int, work func(i int)) {
	_ = ForEach(n, func(i int) error {
		work(i)
		return nil
	})
}

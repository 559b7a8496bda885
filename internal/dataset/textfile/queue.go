package textfile

import (
	"cmp"

	"sketchlab/engine/parallel"
)

// A [Queue] is flushed once it has this many rows or bytes.
const (
	maxQueueRows  = 4096
	maxQueueBytes = 4 << 20
)

// A Queue parses batches of rows on all cores, and then commits them serially in row order.
type Queue struct {
	parsers   []func() (commit func() error)
	byteCount int
}

// ParseInOrder calls read with an empty queue and flushes it. It returns the error
// that is first in row order.
func ParseInOrder(read func(*Queue) error) error {
	var queue Queue
	err := read(&queue)
	return cmp.Or(queue.flush(), err)
}

// Add queues a row of byteCount bytes. The error may be that of an earlier row.
func (q *Queue) Add(byteCount int, parse func() (commit func() error)) error {
	q.parsers = append(q.parsers, parse)
	q.byteCount += byteCount
	if len(q.parsers) < maxQueueRows && q.byteCount < maxQueueBytes {
		return nil
	}
	return q.flush()
}

func (q *Queue) flush() error {
	commits := make([]func() error, len(q.parsers))
	parallel.For(len(commits), func(i int) { commits[i] = q.parsers[i]() })
	*q = Queue{}
	for _, commit := range commits {
		if err := commit(); err != nil {
			return err
		}
	}
	return nil
}

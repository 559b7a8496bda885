package pipeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"sketchlab/engine/ranks"
)

// gatherInterval is the longest time that a result is buffered before it is sent to rank 0.
const gatherInterval = 100 * time.Millisecond

// GatherStream runs produce asynchronously on every rank, and calls consume on rank 0 for
// each value that any of them sends. A value must not be modified after it is sent, and
// produce must not use group.
func GatherStream[T any](ctx context.Context, group *ranks.Group, produce func(ctx context.Context, send func(T) error) error, consume func(T) error) error {
	if group.Size() == 1 {
		return produce(ctx, consume)
	}
	type message struct {
		Values  []T
		HasMore bool
	}
	var mu sync.Mutex
	var buffered []T
	send := func(value T) error {
		mu.Lock()
		defer mu.Unlock()
		buffered = append(buffered, value)
		return nil
	}
	var producerErr error
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		producerErr = RecoverPanic(func() error { return produce(ctx, send) })
	}()
	defer func() {
		cancel()
		<-done
	}()
	for {
		var local message
		select {
		case <-done:
		case <-time.After(gatherInterval):
			local.HasMore = true
		}
		mu.Lock()
		local.Values, buffered = buffered, nil
		mu.Unlock()
		messages, err := ranks.AllGather(group, local)
		for _, m := range messages {
			for i := 0; i < len(m.Values) && group.IsRankZero() && err == nil; i++ {
				err = consume(m.Values[i])
			}
		}
		if err == nil && !local.HasMore {
			err = producerErr
		}
		if err != nil || !slices.ContainsFunc(messages, func(m message) bool { return m.HasMore }) {
			return err
		}
	}
}

// Package pipeline moves results from a producer to a consumer, across goroutines or ranks.
package pipeline

import (
	"context"
	"iter"

	"sketchlab/engine"
)

// Prefetch yields produce(i) for i in [start, end), which another goroutine computes up to
// two values in advance. Leaving the loop cancels that goroutine and waits for it.
func Prefetch[T any](ctx context.Context, start, end int, produce func(context.Context, int) (T, error)) iter.Seq2[T, error] {
	type result struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		results := make(chan result, 1)
		go func() {
			defer close(results)
			var r result
			for i := start; i < end && r.err == nil; i++ {
				r.err = RecoverPanic(func() (err error) {
					if err := ctx.Err(); err != nil {
						return err
					}
					r.value, err = produce(ctx, i)
					return err
				})
				results <- r
			}
		}()
		defer func() {
			cancel()
			for range results { // draining lets the producer exit
			}
		}()
		for r := range results {
			if !yield(r.value, r.err) {
				return
			}
		}
	}
}

// RecoverPanic calls f and converts a panic into an error, so that a bug in one job does
// not stop the others.
func RecoverPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = engine.ErrorFromPanic(cause)
		}
	}()
	return f()
}

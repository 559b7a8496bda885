package launch

import (
	"context"
	"runtime"
	"slices"

	"sketchlab/experiments/plan"
)

// A small model spends much of its time in serial work, or waiting for a plugin. So by default
// a core has two slots, and a model takes one slot for every paramsPerSlot parameters.
const slotsPerCore, paramsPerSlot = 2, 5e6

// pluginBytes is an allowance for a job's plugins, whose memory cannot be estimated.
const pluginBytes = 500e6

func getDefaultSlots() int { return slotsPerCore * runtime.GOMAXPROCS(0) }

// resources are what tasks occupy of the machine.
type resources struct {
	slots int
	bytes float64
}

// estimateSlots returns the slots that a job occupies by default.
func estimateSlots(job *plan.Job) int {
	if job.Hosted != nil { // concurrent tasks would exceed hosted.concurrency
		return getDefaultSlots()
	}
	return min(int(float64(job.Source.Summary.ParamCount)/paramsPerSlot), getDefaultSlots())
}

// scheduleTasks starts each task, in order, once its parent has ended and it fits within limit
// together with the running ones. A task that exceeds limit runs alone. Once ctx is canceled,
// it only waits for the running tasks.
func scheduleTasks(ctx context.Context, tasks []*task, limit resources, estimate func(*task) resources, run func(*task)) {
	queued := slices.Clone(tasks)
	running := map[*task]resources{}
	hasEnded := map[*task]bool{nil: true}
	done := make(chan *task)
	canStart := func(t *task) bool {
		total := estimate(t)
		for _, other := range running {
			total.slots += other.slots
			total.bytes += other.bytes
		}
		return hasEnded[t.parent] && (len(running) == 0 || total.slots <= limit.slots && total.bytes <= limit.bytes)
	}
	for {
		if i := slices.IndexFunc(queued, canStart); i >= 0 && ctx.Err() == nil {
			t := queued[i]
			queued = slices.Delete(queued, i, i+1)
			running[t] = estimate(t)
			go func() {
				run(t)
				done <- t
			}()
			continue
		}
		if len(running) == 0 {
			return
		}
		t := <-done
		hasEnded[t] = true
		delete(running, t)
	}
}

package launch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"sketchlab/experiments/plan"
)

// parseWork reads jobs that are written as their stages, a slash and their decodings, a letter each.
func parseWork(jobs string) (pending []work) {
	for i, text := range strings.Fields(jobs) {
		stages, decodings, _ := strings.Cut(text, "/")
		w := work{job: &plan.Job{Name: fmt.Sprint(i)}}
		for index, id := range stages {
			w.job.Stages = append(w.job.Stages, plan.Stage{ID: string(id)})
			w.stages = append(w.stages, index)
		}
		for _, id := range decodings {
			w.evals = append(w.evals, plan.Eval{BaselineID: string(id)})
		}
		pending = append(pending, w)
	}
	return pending
}

func formatTasks(tasks []*task) (lines []string) {
	for _, t := range tasks {
		var words []string
		for _, w := range t.views {
			word := w.job.Name + ":"
			for _, index := range w.stages {
				word += w.job.Stages[index].ID
			}
			for _, e := range w.evals {
				word += e.BaselineID
			}
			words = append(words, word)
		}
		if t.parent != nil {
			words = append(words, fmt.Sprint("after ", slices.Index(tasks, t.parent)))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func TestPartitionWorkGroupsByCommonJobs(t *testing.T) {
	for jobs, expected := range map[string][]string{
		"a/x b/y":         {"0:ax", "1:by"},
		"a/x a/x":         {"0:ax 1:ax"},
		"ab/x ac/y":       {"0:a 1:a", "0:bx after 0", "1:cy after 0"},
		"a/xy a/xz":       {"0:ax 1:ax", "0:y after 0", "1:z after 0"},
		"/xy /xz /":       {"0:x 1:x", "0:y", "1:z"},
		"a/x abc/ abd/y":  {"0:a 1:a 2:a", "0:x after 0", "1:b 2:b after 0", "1:c after 2", "2:dy after 2"},
		"a/xx a/xy a/yzz": {"0:a 1:a 2:a", "0:xx 1:x after 0", "1:y 2:y after 0", "2:zz after 0"},
	} {
		if diff := cmp.Diff(expected, formatTasks(partitionWork(parseWork(jobs)))); diff != "" {
			t.Errorf("%s (-expected +got):\n%s", jobs, diff)
		}
	}
}

func TestScheduleTasksRespectsLimitsAndParents(t *testing.T) {
	const never = -1
	for name, test := range map[string]struct {
		needs    []resources
		parents  map[int]int
		cancelAt time.Duration
		starts   []int // in seconds; each task takes one
	}{
		"slots":     {needs: []resources{{1, 0}, {1, 0}, {1, 0}, {2, 0}}, starts: []int{0, 0, 1, 2}},
		"memory":    {needs: []resources{{1, 6}, {1, 6}, {1, 4}}, starts: []int{0, 1, 0}},
		"too large": {needs: []resources{{1, 11}, {1, 1}}, starts: []int{0, 1}},
		"parents":   {needs: []resources{{1, 0}, {1, 0}, {1, 0}}, parents: map[int]int{1: 0}, starts: []int{0, 1, 0}},
		"interrupt": {needs: []resources{{2, 0}, {2, 0}}, cancelAt: time.Second / 2, starts: []int{0, never}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if test.cancelAt > 0 {
				time.AfterFunc(test.cancelAt, cancel)
			}
			tasks := make([]*task, len(test.needs))
			for i := range tasks {
				tasks[i] = &task{}
				if parent, ok := test.parents[i]; ok {
					tasks[i].parent = tasks[parent]
				}
			}
			startTime := time.Now()
			starts := slices.Repeat([]int{never}, len(tasks))
			scheduleTasks(ctx, tasks, resources{2, 10}, func(t *task) resources { return test.needs[slices.Index(tasks, t)] }, func(t *task) {
				starts[slices.Index(tasks, t)] = int(time.Since(startTime).Seconds())
				time.Sleep(time.Second)
			})
			if elapsed := int(time.Since(startTime).Seconds()); !slices.Equal(starts, test.starts) || elapsed != slices.Max(starts)+1 {
				t.Errorf("%s: got the start times %v and the end time %d, expected %v", name, starts, elapsed, test.starts)
			}
		})
	}
}

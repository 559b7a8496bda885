package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// watchMemory polls a process and, if withDescendants, its descendants, until the returned
// function is called. That returns their peak resident bytes, mapped files included,
// or 0 where there is no /proc. A shared page counts twice: reading the proportional
// set size would stall the process that is being timed.
func watchMemory(pid int, withDescendants bool) func() float64 {
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		var peak float64
		root := fmt.Sprint(pid)
		for interval := time.Millisecond; ; interval = min(interval+interval/4, 100*time.Millisecond) {
			peak = max(peak, sumStatusField("VmHWM:", root))
			if withDescendants {
				peak = max(peak, sumStatusField("VmRSS:", listDescendants(root)...))
			}
			select {
			case <-stop:
				result <- peak
				return
			case <-time.After(interval):
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

// listDescendants includes the process itself.
func listDescendants(pid string) []string {
	pids := []string{pid}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children") // the pattern is valid
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread that has ended has none
		for child := range strings.FieldsSeq(string(children)) {
			pids = append(pids, listDescendants(child)...)
		}
	}
	return pids
}

// sumStatusField sums a field of /proc/PID/status over pids, in bytes.
func sumStatusField(field string, pids ...string) (total float64) {
	for _, pid := range pids {
		text, _ := os.ReadFile("/proc/" + pid + "/status") // a process that has ended holds nothing
		_, rest, _ := strings.Cut(string(text), "\n"+field)
		var kibibytes float64
		if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
			total += 1024 * kibibytes
		}
	}
	return total
}

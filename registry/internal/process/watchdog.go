package process

import (
	"fmt"
	"time"
)

// Timeouts define when a call counts as hung.
type Timeouts struct {
	// Total bounds the duration of the call.
	Total time.Duration
	// Idle, if nonzero, bounds an interval without output or CPU use. It detects a deadlock
	// long before Total without interrupting a slow call.
	Idle time.Duration
}

// startWatchdog kills the process if it exceeds timeouts before stop is called. stop returns
// the reason, or "" if the process was not killed.
func (p *subprocess) startWatchdog(timeouts Timeouts) (stop func() (reason string)) {
	tick := max(timeouts.Total/10, time.Millisecond)
	if timeouts.Idle > 0 {
		tick = min(tick, timeouts.Idle/10)
	}
	ended := make(chan struct{})
	result := make(chan string, 1)
	// Most calls end within a tick, and cost no goroutine.
	timer := time.AfterFunc(tick, func() {
		reason := p.detectHang(timeouts, tick, ended)
		if reason != "" {
			p.killGroup()
		}
		result <- reason
	})
	return func() string {
		if timer.Stop() {
			return ""
		}
		close(ended)
		return <-result
	}
}

// detectHang monitors a call that has lasted one tick. It counts ticks instead of reading the
// clock, so that time during which the host was suspended does not count.
func (p *subprocess) detectHang(timeouts Timeouts, tick time.Duration, ended <-chan struct{}) (reason string) {
	last := p.readActivity()
	var idle time.Duration
	for total := tick; total < timeouts.Total; total += tick {
		select {
		case <-ended:
			return ""
		case <-time.After(tick):
		}
		// A language runtime's background work uses far less than 0.5% of a CPU.
		now := p.readActivity()
		if now.unknown || now.byteCount != last.byteCount || (now.cpu-last.cpu).Abs() > timeouts.Idle/200 {
			last = now
			idle = 0
			continue
		}
		idle += tick
		if timeouts.Idle > 0 && idle >= timeouts.Idle {
			return fmt.Sprintf("no response, output or CPU use for %s; set the plugin's timeout to allow a longer wait", timeouts.Idle)
		}
	}
	return fmt.Sprintf("no response within %s; raise the plugin's timeout to allow longer calls", timeouts.Total)
}

// An activitySample holds the cumulative output and CPU time of a process group.
type activitySample struct {
	byteCount int64 // of output
	cpu       time.Duration
	unknown   bool // the system does not report CPU time
}

func (p *subprocess) readActivity() activitySample {
	cpu, ok := readGroupCPUTime(p.cmd.Process.Pid)
	return activitySample{p.output.byteCount.Load(), cpu, !ok}
}

package progress

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A meter formats an operation's progress. It has its own lock because bars
// are drawn from another goroutine.
type meter struct {
	total       int64
	countsBytes bool // the steps are bytes
	started     time.Time

	mu          sync.Mutex
	first, last measurement
	note        string
}

type measurement struct {
	at   time.Time
	done int64
}

func (m *meter) record(now time.Time, done int64, note string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.first.at.IsZero() || done < m.last.done {
		m.first = measurement{now, done}
	}
	m.last = measurement{now, done}
	m.note = note
}

// formatRunning returns, for example, "40/200, loss 1.25, 2.0/s, 1m20s left".
func (m *meter) formatRunning(now time.Time) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var remaining string
	if rate := m.getRate(); rate > 0 && m.last.done < m.total {
		end := m.last.at.Add(time.Duration(float64(m.total-m.last.done) / rate * float64(time.Second)))
		remaining = max(end.Sub(now), 0).Round(time.Second).String() + " left"
	}
	return m.formatStatus(remaining)
}

// formatFinal returns, for example, "200/200, loss 0.31, 2.0/s, took 1m40s".
func (m *meter) formatFinal(now time.Time) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.formatStatus("took " + now.Sub(m.started).Round(time.Second).String())
}

// getRate returns the steps a second, or 0 if that is not yet known.
func (m *meter) getRate() float64 {
	if !m.last.at.After(m.first.at) {
		return 0
	}
	return float64(m.last.done-m.first.done) / m.last.at.Sub(m.first.at).Seconds()
}

func (m *meter) formatStatus(timing string) string {
	count := fmt.Sprint(m.last.done)
	switch {
	case m.countsBytes:
		count = fmt.Sprintf("%.1f/%.1f MB", float64(m.last.done)/1e6, float64(m.total)/1e6)
	case m.total > 0:
		count = fmt.Sprintf("%d/%d", m.last.done, m.total)
	}
	var speed string
	switch rate := m.getRate(); {
	case rate == 0:
	case m.countsBytes:
		speed = fmt.Sprintf("%.1f MB/s", rate/1e6)
	case rate >= 1:
		speed = fmt.Sprintf("%.1f/s", rate)
	default:
		speed = fmt.Sprintf("%.1fs each", 1/rate)
	}
	return strings.Join(slices.DeleteFunc([]string{count, m.note, speed, timing}, func(s string) bool { return s == "" }), ", ")
}

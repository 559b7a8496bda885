// Package progress reports long operations: as bars on a terminal, and as occasional
// plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"sketchlab/experiments/events"
)

const (
	lineInterval     = 10 * time.Second // between a bar's plain lines
	minDownloadBytes = 1 << 20          // a smaller file gets no bar
	barWidth         = 24
)

// A Reporter is the [events.Sink] that writes text. It and its bars are safe for concurrent use.
type Reporter struct {
	w          io.Writer
	isTerminal bool

	mu      sync.Mutex
	bars    []*Bar        // those still running
	display *mpb.Progress // owns the terminal while there are bars, and is nil otherwise
}

// New returns a reporter that writes to w.
func New(w io.Writer) *Reporter {
	f, ok := w.(*os.File)
	return &Reporter{w: w, isTerminal: ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Logf writes a message on a line of its own, above any bars.
func (r *Reporter) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writeLine(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n"))
}

func (r *Reporter) writeLine(line string) {
	if r.display != nil {
		if _, err := fmt.Fprintln(r.display, line); err == nil {
			return
		}
	}
	fmt.Fprintln(r.w, line)
}

// Start begins a bar of total steps, or of an unknown number if total is 0.
func (r *Reporter) Start(label string, total int64) events.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addBar(label, total, false)
}

func (r *Reporter) addBar(label string, total int64, countsBytes bool) *Bar {
	now := time.Now()
	b := &Bar{reporter: r, label: label, printedAt: now, meter: meter{total: total, countsBytes: countsBytes, started: now}}
	r.bars = append(r.bars, b)
	if !r.isTerminal {
		return b
	}
	if r.display == nil {
		r.display = mpb.New(mpb.WithOutput(r.w), mpb.WithAutoRefresh())
	}
	// A bar made without a total stays until Done, even when it is full. If the
	// terminal has failed none is drawn, and the Bar writes plain lines.
	b.drawn, _ = r.display.Add(0, mpb.BarStyle().Build(), mpb.BarWidth(barWidth),
		mpb.PrependDecorators(decor.Name(label, decor.WCSyncWidthR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return b.meter.formatRunning(time.Now()) })))
	if b.drawn != nil && total > 0 {
		b.drawn.SetTotal(total, false)
	}
	return b
}

// Download shows the progress of a file, and ends with its last byte. It is a hub.Progress.
func (r *Reporter) Download(file string, done, total int64) {
	if total < minDownloadBytes {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var b *Bar
	if i := slices.IndexFunc(r.bars, func(b *Bar) bool { return b.meter.countsBytes && b.label == file }); i >= 0 {
		b = r.bars[i]
	} else {
		b = r.addBar(file, total, true)
	}
	b.update(done, "")
	if done >= total {
		b.finish()
	}
}

// Close ends the bars that an error has left running, and frees the terminal.
func (r *Reporter) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.bars) > 0 {
		r.bars[0].finish()
	}
}

// A Bar is the progress of one operation.
type Bar struct {
	reporter  *Reporter
	label     string
	meter     meter
	drawn     *mpb.Bar  // nil without a terminal
	printedAt time.Time // of the last plain line
	hasEnded  bool
}

// Set records that done steps are complete, with a note such as the loss. The
// rate counts from the first call, so resumed work does not seem fast.
func (b *Bar) Set(done int64, note string) {
	b.reporter.mu.Lock()
	defer b.reporter.mu.Unlock()
	b.update(done, note)
}

func (b *Bar) update(done int64, note string) {
	now := time.Now()
	b.meter.record(now, done, note)
	switch {
	case b.hasEnded:
	case b.drawn != nil:
		b.drawn.SetCurrent(done)
	case now.Sub(b.printedAt) >= lineInterval && done != b.meter.total:
		b.printedAt = now
		b.reporter.writeLine(b.label + ": " + b.meter.formatRunning(now))
	}
}

// Done ends the bar, complete or not, and leaves one line about it. Further
// calls do nothing.
func (b *Bar) Done() {
	b.reporter.mu.Lock()
	defer b.reporter.mu.Unlock()
	b.finish()
}

func (b *Bar) finish() {
	if b.hasEnded {
		return
	}
	b.hasEnded = true
	r := b.reporter
	r.bars = slices.DeleteFunc(r.bars, func(other *Bar) bool { return other == b })
	if b.drawn != nil {
		b.drawn.Abort(true)
	}
	if r.display != nil && len(r.bars) == 0 {
		r.display.Wait()
		r.display = nil
	}
	r.writeLine(b.label + ": " + b.meter.formatFinal(time.Now()))
}

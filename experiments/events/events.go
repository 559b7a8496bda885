// Package events defines the interface through which experiments report progress.
package events

// A Sink receives progress events. It and its [Progress] values must be safe for
// concurrent use.
type Sink interface {
	// Logf receives a one-line message, such as a warning or a skipped row.
	Logf(format string, args ...any)
	// Start announces an operation of total steps, or of an unknown number if total is 0.
	Start(label string, total int64) Progress
	// Download reports that done of a file's total bytes have arrived.
	Download(file string, done, total int64)
}

// A Progress receives the events of one operation.
type Progress interface {
	// Set reports that done steps are complete, with a note such as the loss.
	Set(done int64, note string)
	// Done ends the operation, complete or not. It may be called more than once.
	Done()
}

// Discard ignores every event. Embed it in a [Sink] that handles only some.
type Discard struct{}

// Logf implements [Sink].
func (Discard) Logf(string, ...any) {}

// Start implements [Sink].
func (Discard) Start(string, int64) Progress { return discardedProgress{} }

// Download implements [Sink].
func (Discard) Download(string, int64, int64) {}

type discardedProgress struct{}

func (discardedProgress) Set(int64, string) {}
func (discardedProgress) Done()             {}

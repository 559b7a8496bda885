package registry

import (
	"fmt"
	"io"
)

// CopyLog also writes plugin output to w until stop is called, starting with the output
// buffered so far, such as that of planning.
func (r *Registry) CopyLog(w io.Writer) (stop func()) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	r.logCopy = w
	_, _ = r.backlog.WriteTo(w) // a failing log must not stop the run
	return func() {
		r.logMu.Lock()
		defer r.logMu.Unlock()
		r.logCopy = nil
	}
}

// logLine writes line to the logs, prefixed with the plugin's kind and name.
func (r *Registry) logLine(p program, line string) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	logCopy := r.logCopy
	if logCopy == nil {
		logCopy = &r.backlog
	}
	for _, w := range []io.Writer{logCopy, r.config.Log} {
		fmt.Fprintf(w, "%s: %s\n", p, line)
	}
}

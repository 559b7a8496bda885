package rundir

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// failurePath returns the file that marks a run as failed. Its name is a hash of the
// run's IDs, so the file does not apply once a setting or an input has changed.
func (r *Reader) failurePath(run Run) string {
	ids := []string{run.Name, fmt.Sprint(run.Seed)}
	for _, stage := range run.Stages {
		ids = append(ids, stage.Training)
	}
	for _, eval := range run.Evals {
		ids = append(ids, eval.Scoring)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", ids))
	return filepath.Join(r.Dir, "failed", fmt.Sprintf("%x", sum[:10]))
}

// HasFailed reports whether the last attempt at a run failed.
func (r *Reader) HasFailed(run Run) bool { return fileExists(r.failurePath(run)) }

// SetFailed records whether the last attempt at a run failed.
func (w *Writer) SetFailed(run Run, failed bool) error {
	if !failed {
		return os.RemoveAll(w.failurePath(run))
	}
	return writeFile(w.failurePath(run), func(file io.Writer) error {
		_, err := fmt.Fprintf(file, "%s, seed %d\n", run.Name, run.Seed)
		return err
	})
}

// Package rundir reads and writes the directory that holds an experiment's results:
//
//	manifest.json          the planned runs
//	experiment.toml        the resolved experiment file
//	plugins.log            what plugins printed
//	probes/                each encoder's features of a fixed image
//	slurm/N/               a submission to Slurm, and its logs
//	train/ID/              metrics.jsonl, TensorBoard events, checkpoints, done.json
//	items/ID.jsonl         an eval's prompts, references and thumbnails
//	decode/ID/             predictions.jsonl, latents.f32, sketches/, done.json
//	score/ID/              verdicts.jsonl, measures.json
//	failed/                a file for each run whose last attempt failed
//
// An ID is a digest of all that affects the content, so equal work is done once
// and a changed setting never finds an old result. Files are replaced atomically
// or appended to in complete lines, so a directory can be read while it is written.
package rundir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
)

const (
	manifestFile   = "manifest.json"
	experimentFile = "experiment.toml"
	doneFile       = "done.json"
)

// A Reader is a run directory, open for reading.
type Reader struct {
	Dir      string
	Manifest Manifest
}

// Open opens a run directory for reading.
func Open(dir string) (*Reader, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s: not a run directory: it is a file", dir)
	}
	manifest, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	return &Reader{Dir: dir, Manifest: manifest}, nil
}

// ExperimentPath returns the path of the resolved experiment file.
func (r *Reader) ExperimentPath() string { return filepath.Join(r.Dir, experimentFile) }

// A Writer is a run directory, open for writing. Goroutines may use it concurrently,
// and processes may use one directory, as long as no two write under the same ID.
type Writer struct {
	Reader
	lease      *lease // nil if attached
	itemsMutex sync.Mutex
}

// Create opens a run directory for writing, and creates it if it does not exist. No
// other process can call Create on it until it is closed.
func Create(dir string) (*Writer, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	lease, err := acquireLease(dir)
	if err != nil {
		return nil, err
	}
	w := &Writer{Reader: Reader{Dir: dir}, lease: lease}
	w.Manifest, err = readManifest(dir)
	if errors.Is(err, errNoManifest) {
		err = w.initializeDirectory()
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Attach opens a run directory for a process to which the directory's creator has
// assigned a subset of the IDs. It acquires no lease and accesses no file.
func Attach(dir string) *Writer { return &Writer{Reader: Reader{Dir: dir}} }

// initializeDirectory writes an empty manifest to a directory that has none.
func (w *Writer) initializeDirectory() error {
	if fileExists(w.ExperimentPath()) {
		return fmt.Errorf("%s: not a run directory, and its %s would be overwritten; choose another", w.Dir, experimentFile)
	}
	w.Manifest = Manifest{Format: Format}
	return writeJSON(filepath.Join(w.Dir, manifestFile), w.Manifest)
}

// tempFilePattern matches the temporary name of a file during [writeFile].
var tempFilePattern = regexp.MustCompile(`^\.[\w-]+\.(json|jsonl|png|safetensors|toml)\d+$`)

// RemoveTempFiles deletes the temporary files that a killed writer left behind. No
// other process may be writing.
func (w *Writer) RemoveTempFiles() error {
	return errors.Join(w.removeTempMatches("."+manifestFile+"*", "."+experimentFile+"*", "items/.*"), w.RemoveTempFilesOf("*"))
}

// RemoveTempFilesOf is [Writer.RemoveTempFiles] for some trainings, decodings and scorings.
func (w *Writer) RemoveTempFilesOf(ids ...string) error {
	for _, id := range ids {
		if err := w.removeTempMatches("train/"+id+"/.*", "decode/"+id+"/.*", "decode/"+id+"/sketches/.*", "score/"+id+"/.*"); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) removeTempMatches(patterns ...string) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(os.DirFS(w.Dir), pattern)
		for _, name := range names {
			if err == nil && tempFilePattern.MatchString(filepath.Base(name)) {
				err = os.Remove(filepath.Join(w.Dir, name))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close releases the lease on the directory.
func (w *Writer) Close() error {
	if w.lease == nil {
		return nil
	}
	return w.lease.release()
}

// OpenPluginLog opens the log of the plugins' output for appending.
func (w *Writer) OpenPluginLog() (*os.File, error) {
	return os.OpenFile(filepath.Join(w.Dir, "plugins.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// WriteManifest stores the manifest and the resolved experiment file. variants lists
// all variants of the experiment, in order; one that has no run in the manifest
// keeps the runs that were planned for it before.
func (w *Writer) WriteManifest(manifest Manifest, resolved []byte, variants []string) error {
	var runs []Run
	for _, variant := range variants {
		isOtherVariant := func(run Run) bool { return run.Variant != variant }
		own := slices.DeleteFunc(slices.Clone(manifest.Runs), isOtherVariant)
		if len(own) == 0 {
			own = slices.DeleteFunc(slices.Clone(w.Manifest.Runs), isOtherVariant)
		}
		runs = append(runs, own...)
	}
	manifest.Format = Format
	manifest.Runs = runs
	if err := manifest.validateIDs(); err != nil {
		return err
	}
	err := writeFile(w.ExperimentPath(), func(file io.Writer) error {
		_, err := file.Write(resolved)
		return err
	})
	if err != nil {
		return err
	}
	w.Manifest = manifest
	return writeJSON(filepath.Join(w.Dir, manifestFile), manifest)
}

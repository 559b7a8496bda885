package launch

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"sketchlab/engine/digest"
	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/experiments/trust"
	"sketchlab/internal/slurm"
)

const (
	submissionsDir = "slurm"
	submissionFile = "submission.json"
	// experimentFile holds the experiment as it was loaded. Reading the TOML again would consult
	// variables and files that may have changed.
	experimentFile = "experiment.gob"
	// digestVariable gives a job the digest of its experimentFile. That file names commands, so
	// a job reads only the one that its submitter wrote.
	digestVariable = "SKETCHLAB_SUBMISSION_DIGEST"
)

// A point of a sweep may hold these types as well as scalars.
func init() {
	gob.Register([]any{})
	gob.Register(map[string]any{})
	gob.Register([]map[string]any{})
}

// A storedExperiment is the content of experimentFile.
type storedExperiment struct {
	Experiment      *config.Experiment // redacted
	Unexpanded      config.UnexpandedStrings
	AllowedCommands []string
}

// A Submission is what one command has submitted to Slurm. It is stored before any job is
// queued, and never changed.
type Submission struct {
	RunDir        string `json:"folder"`
	ProgramDigest string `json:"program"`
	// Variables names the environment variables whose values the logs must not hold.
	Variables []string `json:"variables,omitzero"`
	// The first task warms the feature cache for the rest, and has no views.
	Tasks []storedTask `json:"tasks"`

	dir string
}

type storedTask struct {
	slurm.TaskRef              // inlined in the JSON
	Views         []storedWork `json:"shares,omitempty"`
}

// storedWork refers to work by its identities.
type storedWork struct {
	Row          string            `json:"row"`
	Seed         uint64            `json:"seed"`
	Trainings    []string          `json:"trainings,omitempty"`
	Decodings    []string          `json:"decodings,omitempty"`
	Scorings     []string          `json:"scorings,omitempty"`
	Fingerprints map[string]string `json:"fingerprints"` // only for naming what has changed
}

func serializeTask(t *task) (stored storedTask) {
	for _, w := range t.views {
		view := storedWork{Row: w.job.Row.Name, Seed: w.job.Seed, Fingerprints: listInputFingerprints(w.job)}
		for _, i := range w.stages {
			view.Trainings = append(view.Trainings, w.job.Stages[i].ID)
		}
		for _, e := range w.evals {
			view.Decodings = append(view.Decodings, e.DecodingID)
			view.Scorings = append(view.Scorings, e.ScoringID)
		}
		stored.Views = append(stored.Views, view)
	}
	return stored
}

func listInputFingerprints(job *plan.Job) map[string]string {
	fingerprints := job.ListFingerprints()
	for _, e := range job.Evals {
		fingerprints["eval."+e.Settings.Name+".source"] = e.ItemsID
	}
	return fingerprints
}

// restoreWork finds stored work among jobs that have been planned again.
func restoreWork(stored storedWork, jobs []*plan.Job) (work, error) {
	index := slices.IndexFunc(jobs, func(job *plan.Job) bool { return job.Row.Name == stored.Row && job.Seed == stored.Seed })
	if index < 0 {
		return work{}, fmt.Errorf("the submission is corrupt: it lacks the row %q", stored.Row)
	}
	w := work{job: jobs[index]}
	for i, s := range w.job.Stages {
		if slices.Contains(stored.Trainings, s.ID) {
			w.stages = append(w.stages, i)
		}
	}
	for _, e := range w.job.Evals {
		if slices.Contains(stored.Scorings, e.ScoringID) {
			w.evals = append(w.evals, e)
		}
	}
	if len(w.stages) == len(stored.Trainings) && len(w.evals) == len(stored.Scorings) {
		return w, nil
	}
	changed := listInputFingerprints(w.job)
	maps.DeleteFunc(changed, func(key, current string) bool { return current == stored.Fingerprints[key] })
	keys := strings.Join(slices.Sorted(maps.Keys(changed)), ", ")
	return work{}, fmt.Errorf("%s: %w", w.job.Name, newChangedInputError(cmp.Or(keys, "an input")))
}

func newChangedInputError(input string) error {
	return fmt.Errorf("changed since the job was submitted: %s; submit it again", input)
}

// listIDs returns the identities of all that a task writes.
func (t storedTask) listIDs() (ids []string) {
	for _, view := range t.Views {
		ids = slices.Concat(ids, view.Trainings, view.Decodings, view.Scorings)
	}
	return ids
}

func (t storedTask) isFinished(runDir *rundir.Reader) bool {
	return !slices.ContainsFunc(t.listIDs(), func(id string) bool { return !runDir.IsTrained(id) && !runDir.IsDecoded(id) && !runDir.IsScored(id) })
}

// identifyProgram returns the path and the digest of this program.
func identifyProgram() (path, sum string, err error) {
	if path, err = os.Executable(); err == nil {
		sum, err = digest.HashFiles(path)
	}
	return path, sum, err
}

// save stores a submission under the run directory's next free number, and returns the digest
// of its experimentFile.
func (s *Submission) save(e storedExperiment) (string, error) {
	for number := 1; s.dir == "" || files.Exists(s.dir); number++ {
		s.dir = filepath.Join(s.RunDir, submissionsDir, strconv.Itoa(number))
	}
	var experiment bytes.Buffer
	record, err := json.Marshal(s, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true))
	if err := cmp.Or(err, gob.NewEncoder(&experiment).Encode(e), os.MkdirAll(s.dir, 0o777)); err != nil {
		return "", err
	}
	if err := renameio.WriteFile(filepath.Join(s.dir, experimentFile), experiment.Bytes(), 0o666); err != nil {
		return "", err
	}
	return identity.Hash(experiment.Bytes()), renameio.WriteFile(filepath.Join(s.dir, submissionFile), record, 0o666)
}

// ReadSubmission reads the submission that is stored in dir.
func ReadSubmission(dir string) (*Submission, error) {
	path := filepath.Join(dir, submissionFile)
	record, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := &Submission{dir: dir}
	if err := json.Unmarshal(record, s); err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", path, err)
	}
	return s, nil
}

// LoadExperiment returns the submitted experiment, and has policy allow the commands that the
// submitter allowed. It fails in any other program than the submitter.
func (s *Submission) LoadExperiment(references *config.References, policy *trust.Policy) (*config.Experiment, error) {
	program, sum, err := identifyProgram()
	if err != nil {
		return nil, err
	}
	if sum != s.ProgramDigest {
		return nil, newChangedInputError(program)
	}
	path := filepath.Join(s.dir, experimentFile)
	encoded, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if identity.Hash(encoded) != os.Getenv(digestVariable) {
		return nil, fmt.Errorf("%s is not the file that this job was submitted with, so its commands were not executed; submit the experiment again", path)
	}
	var stored storedExperiment
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&stored); err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", path, err)
	}
	policy.AddAllowed(stored.AllowedCommands)
	return references.ExpandExperiment(stored.Experiment, stored.Unexpanded)
}

package rundir

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"

	"sketchlab/tables"
)

// Format is the version of the layout that this package writes. Adding a file
// or a field does not change it.
const Format = 1

// A Manifest lists the runs that an experiment plans and where their results go.
type Manifest struct {
	Format    int                      `json:"format"` // set by [Writer.WriteManifest]
	Name      string                   `json:"name"`
	Versions  map[string]string        `json:"versions,omitempty"` // of sketchlab, Go and the plugins
	Table     tables.Options           `json:"table"`
	Published []tables.PublishedResult `json:"published,omitempty"`
	Runs      []Run                    `json:"runs"`
}

// A Run is one variant, at one point of its sweep, with one seed.
type Run struct {
	Name    string            `json:"name"` // of its row: the variant, or variant[key=value]
	Variant string            `json:"variant"`
	Group   string            `json:"group,omitempty"`
	Point   map[string]string `json:"point,omitempty"` // the swept settings
	Seed    uint64            `json:"seed"`
	// Seedless is true if no seed affects the run, so that it is executed once.
	Seedless bool `json:"seedless,omitzero"`
	// Settings holds, by dotted key, all that affects the results except the
	// seed and the evals. Runs that share a name must agree on it.
	Settings map[string]string `json:"settings"`
	// Fingerprints identifies inputs and plugins by content, whatever the seed.
	// One whose key is that of a setting, such as "model.source", is compared
	// instead of it, so that a file may have another path on another machine.
	Fingerprints map[string]string `json:"fingerprints,omitempty"`
	// Latent is true if the decoder can emit latent spans.
	Latent bool     `json:"latent,omitzero"`
	Notes  []string `json:"notes,omitempty"` // shown under the table after the row's name
	// Decoder is the run's own table. A checkpoint that several rows share has only
	// that of the first, whose options for decoding may differ.
	Decoder jsontext.Value `json:"decoder,omitzero"`
	Stages  []Stage        `json:"stages,omitempty"`
	Evals   []Eval         `json:"evals,omitempty"`
}

// A Stage is one stage of a run's training.
type Stage struct {
	Name     string `json:"name"`
	Training string `json:"training"` // the ID of its directory
}

// An Eval is one decoding and scoring of a benchmark by a run. Each
// intervention has an Eval of its own, after the one without.
type Eval struct {
	Name         string `json:"name"`
	Intervention string `json:"intervention,omitempty"`
	Conditions
	// Settings holds what else affects the responses, such as max_tokens.
	Settings map[string]string `json:"settings,omitempty"`
	Decoding string            `json:"decoding"` // the ID of its predictions
	Scoring  string            `json:"scoring"`  // the ID of its scores
	Overlap  Overlap           `json:"overlap,omitzero"`
	// Stale is true if the experiment, as last run with --only, gives this eval another scoring ID.
	Stale bool `json:"stale,omitzero"`
}

// Overlap counts the items of an eval that also occur in a run's own data. An item
// counts once, however many rows or stages contain it.
type Overlap struct {
	Training   int `json:"training,omitzero"`   // in the training rows of any stage
	Validation int `json:"validation,omitzero"` // in the validation rows of any stage
}

// Conditions are what must be equal for two scores to be comparable.
type Conditions struct {
	Items       string `json:"items"`          // the ID of the items, after any limit
	Prompt      string `json:"prompt"`         // system prompt and template
	ImageLimits string `json:"picture_limits"` // such as "128-5120 tokens"
	Scorer      string `json:"scorer"`         // rule, extractor and version
}

// idPattern matches a valid ID. An ID is a file name, so it must not allow path traversal.
var idPattern = regexp.MustCompile(`^[\w-]+$`)

func (m *Manifest) validateIDs() error {
	for _, run := range m.Runs {
		var ids []string
		for _, stage := range run.Stages {
			ids = append(ids, stage.Training)
		}
		for _, eval := range run.Evals {
			ids = append(ids, eval.Items, eval.Decoding, eval.Scoring)
		}
		for _, id := range ids {
			if !idPattern.MatchString(id) {
				return fmt.Errorf("run %q: invalid ID %q; it must match %s", run.Name, id, idPattern)
			}
		}
	}
	return nil
}

var errNoManifest = errors.New("not a run directory: it has no " + manifestFile)

func readManifest(dir string) (Manifest, error) {
	path := filepath.Join(dir, manifestFile)
	manifest, err := readJSON[Manifest](path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Manifest{}, fmt.Errorf("%s: %w", dir, errNoManifest)
	case manifest.Format > Format: // before err, as a newer format may have changed a field's type
		return Manifest{}, fmt.Errorf("%s: the run directory has format %d, and this sketchlab reads up to %d; use a newer sketchlab",
			dir, manifest.Format, Format)
	case err != nil:
		return Manifest{}, err
	case manifest.Format < 1:
		return Manifest{}, fmt.Errorf("%s: not the manifest of a run directory: it has no format version", path)
	}
	if err := manifest.validateIDs(); err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", path, err)
	}
	return manifest, nil
}

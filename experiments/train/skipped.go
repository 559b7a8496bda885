package train

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/internal/identity"
	"sketchlab/tables"
)

// skippedRowsFile lists the indices of the rows that a training had skipped at its last snapshot.
const skippedRowsFile = "skipped-rows.json"

// gatherSkippedRows adds the rows that the other ranks have skipped.
func (t *trainer) gatherSkippedRows() error {
	if !t.stage.Corpus.SkipsBadRows {
		return nil
	}
	all, err := ranks.AllGather(t.ranks, t.reader.SkippedRows.ListSorted())
	t.reader.SkippedRows.Add(slices.Concat(all...)...)
	return err
}

// saveSkippedRows stores the skipped rows, which a resumed training may not read again.
func (t *trainer) saveSkippedRows() error {
	if err := t.gatherSkippedRows(); err != nil {
		return err
	}
	rows := t.reader.SkippedRows.ListSorted()
	if len(rows) == 0 || !t.ranks.IsRankZero() {
		return nil
	}
	encoded, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(t.dir, skippedRowsFile), encoded, 0o666)
}

func (t *trainer) loadSkippedRows() error {
	path := filepath.Join(t.dir, skippedRowsFile)
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var rows []int
	if err := json.Unmarshal(encoded, &rows); err != nil {
		return fmt.Errorf("%s is corrupt: %w", path, err)
	}
	t.reader.SkippedRows.Add(rows...)
	return nil
}

// summarizeRows describes the rows that a finished training used. It fails if skipped rows
// left no step with a learning rate above 0.
func (t *trainer) summarizeRows() (tables.TrainingRows, error) {
	isSkipped := t.reader.SkippedRows.Contains
	scheduled := t.sampler.ListRemainingRows(0)
	used := slices.DeleteFunc(slices.Clone(scheduled), isSkipped)
	effective := used
	if t.stage.Settings.Train.Warmup > 0 {
		effective = slices.DeleteFunc(t.sampler.ListRemainingRows(1), isSkipped)
	}
	if len(effective) == 0 {
		return tables.TrainingRows{}, errors.New("nothing was learned: every row of every step with a learning rate above 0 was skipped as a bad row")
	}
	return tables.TrainingRows{Count: len(used), Skipped: len(scheduled) - len(used), Digest: identity.Hash(t.stage.Corpus.Train.Fingerprint(), used)}, nil
}

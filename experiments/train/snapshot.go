package train

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/engine/weights"
	"sketchlab/experiments/checkpoint"
)

// isSnapshotDue reports whether to save the state after this step. By default snapshots take
// about 3% of the time, on a disk that writes 500 MB/s.
func (t *trainer) isSnapshotDue() bool {
	settings := t.stage.Settings.Train
	if t.state.Step == t.stage.Corpus.StepCount() {
		return settings.Keep > 0
	}
	if settings.SaveEvery > 0 {
		return t.state.Step%settings.SaveEvery == 0
	}
	size := 0
	for _, p := range t.params {
		size += 3 * 4 * p.Value.Len() // a float32 weight and its two moments
	}
	return time.Since(t.savedAt) > time.Duration(max(10, size/15e6))*time.Second
}

// writeCheckpoint has rank 0 store the weights and the optimizer state. The other ranks send
// their shards of that state, in the order in which rank 0 writes them.
func (t *trainer) writeCheckpoint(path string, optimizerState []optim.Moment) error {
	streams := map[string]weights.Stream{}
	for _, moment := range optimizerState {
		streams[moment.Name] = t.model.Copier.StreamTensor(moment.Named, moment.Read)
	}
	if t.ranks.IsRankZero() {
		t.model.Metadata.State = t.state
		return t.model.Save(path, t.params, streams)
	}
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		if err := streams[name].WriteTo(io.Discard); err != nil {
			return err
		}
	}
	return nil
}

// saveSnapshotIf saves a snapshot if isDue is true on rank 0.
func (t *trainer) saveSnapshotIf(isDue bool) error {
	isDue, err := ranks.Broadcast(t.ranks, func() (bool, error) {
		if !isDue {
			return false, nil
		}
		return true, checkpoint.PruneSnapshots(t.dir, max(int(t.stage.Settings.Train.Keep), checkpoint.MinSnapshots)-1)
	})
	if !isDue || err != nil {
		return err
	}
	if err := t.saveSkippedRows(); err != nil {
		return err
	}
	if err := t.writeCheckpoint(checkpoint.GetSnapshotPath(t.dir, t.state.Step), t.objective.Optimizer().Moments()); err != nil {
		return err
	}
	t.markSaved()
	return nil
}

func (t *trainer) markSaved() {
	t.savedState = t.state
	t.savedAt = time.Now()
}

// resumeFromSnapshot restores the newest valid snapshot, if there is one. Any number of ranks
// may have written it.
func (t *trainer) resumeFromSnapshot() error {
	step, err := ranks.Broadcast(t.ranks, t.findValidSnapshot)
	if err != nil || step == 0 {
		return err
	}
	if err := t.restoreSnapshot(checkpoint.GetSnapshotPath(t.dir, step)); err != nil {
		return err
	}
	t.events.Logf("%s: resuming after step %d", t.label, t.state.Step)
	for _, part := range t.model.Parts {
		if err := part.PushWeights(); err != nil {
			return err
		}
	}
	return t.loadSkippedRows()
}

func (t *trainer) restoreSnapshot(path string) error {
	metadata, err := checkpoint.ReadMetadata(path)
	if err != nil {
		return err
	}
	t.state = metadata.State
	optimizer := t.objective.Optimizer()
	optimizer.SetStepCount(t.state.Step)
	file, err := weights.OpenFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := t.model.Copier.RestoreParams(file, t.params); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, moment := range optimizer.Moments() {
		if err := t.model.Copier.RestoreTensor(file, moment.Named, moment.Value, moment.ShardRange.Start); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// findValidSnapshot returns the step of the newest valid snapshot, or 0. It reports and
// deletes each newer one.
func (t *trainer) findValidSnapshot() (int, error) {
	for _, step := range checkpoint.ListSnapshots(t.dir) {
		path := checkpoint.GetSnapshotPath(t.dir, step)
		metadata, err := checkpoint.Verify(path)
		if err == nil && metadata.State.BestStep > 0 { // the best weights are part of the state
			_, err = checkpoint.Verify(t.getWeightsPath())
		}
		if !errors.Is(err, checkpoint.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist) {
			return step, err
		}
		t.events.Logf("%s: %v; going back to an earlier step", t.label, err)
		if err := os.Remove(path); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

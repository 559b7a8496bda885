package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// snapshotFormat gives a snapshot's file name from the number of completed steps.
const snapshotFormat = "snapshot-%d.safetensors"

// MinSnapshots is the fewest snapshots that a running training retains. Two use no more
// disk than one does while it is replaced, and leave a fallback if one is corrupt.
const MinSnapshots = 2

// GetSnapshotPath returns the path of the snapshot after step in a training directory.
func GetSnapshotPath(dir string, step int) string {
	return filepath.Join(dir, fmt.Sprintf(snapshotFormat, step))
}

func parseSnapshotStep(path string) (step int, ok bool) {
	name := filepath.Base(path)
	_, err := fmt.Sscanf(name, snapshotFormat, &step)
	return step, err == nil && name == GetSnapshotPath("", step)
}

// ListSnapshots returns the steps of the snapshots in a training directory, newest first.
func ListSnapshots(dir string) (steps []int) {
	entries, _ := os.ReadDir(dir) // a stage that has not started has no directory
	for _, entry := range entries {
		if step, ok := parseSnapshotStep(entry.Name()); ok {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	slices.Reverse(steps)
	return steps
}

// PruneSnapshots deletes all but the newest keepCount snapshots.
func PruneSnapshots(dir string, keepCount int) error {
	steps := ListSnapshots(dir)
	for _, step := range steps[min(keepCount, len(steps)):] {
		if err := os.Remove(GetSnapshotPath(dir, step)); err != nil {
			return err
		}
	}
	return nil
}

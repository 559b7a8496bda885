package preflight

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
)

// EstimateDisk returns the peak bytes that the pending checkpoints of some jobs add to runDir:
// those that are retained, and the most temporary snapshots of any one stage.
func EstimateDisk(runDir *rundir.Reader, checked ...Result) float64 {
	var retained, temporary float64
	isCounted := map[string]bool{}
	for _, result := range checked {
		if !result.IsValid() {
			continue
		}
		var weightBytes float64 // a checkpoint also holds what earlier stages trained
		for i, s := range result.Job.Stages {
			trainedBytes := result.Stages[i].CheckpointBytes
			weightBytes = max(weightBytes, trainedBytes)
			if isCounted[s.ID] || runDir.IsTrained(s.ID) {
				continue
			}
			isCounted[s.ID] = true
			retainedCount, peakCount := countSnapshots(s)
			existingCount := min(len(checkpoint.ListSnapshots(runDir.TrainingDir(s.ID))), peakCount)
			snapshotBytes := weightBytes + 2*trainedBytes
			retained += weightBytes + snapshotBytes*float64(retainedCount-existingCount)
			temporary = max(temporary, snapshotBytes*float64(peakCount-retainedCount))
		}
	}
	return retained + temporary
}

// countSnapshots returns how many snapshots a stage has when it ends, and at most.
func countSnapshots(s plan.Stage) (retainedCount, peakCount int) {
	settings := s.Settings.Train
	writtenCount := (s.Corpus.StepCount()-1)/max(settings.SaveEvery, 1) + 1
	if settings.SaveEvery == 0 { // snapshots are timed, so their number is unknown
		writtenCount = min(writtenCount, checkpoint.MinSnapshots)
	}
	retainedCount = min(int(settings.Keep), writtenCount)
	return retainedCount, max(retainedCount, min(checkpoint.MinSnapshots, writtenCount))
}

// CheckFreeDisk returns an error unless the file system of dir, which need not exist yet, has
// size bytes free.
func CheckFreeDisk(dir string, size float64) error {
	for !files.Exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("querying the free space in %s: %w", dir, err)
	}
	// Some network file systems report no blocks at all.
	if free := float64(stat.Bavail) * float64(stat.Bsize); size > free && stat.Blocks > 0 {
		return fmt.Errorf("too little disk: the checkpoints need about %s, and %s is free; choose another --out, run --only some variants, lower train.keep or set train.lora.rank",
			units.FormatBytes(size), units.FormatBytes(free))
	}
	return nil
}

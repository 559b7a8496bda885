package rundir

import (
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sketchlab/internal/tfevents"
	"sketchlab/tables"
)

const metricsFile = "metrics.jsonl"

// A metricLine holds the values of a step by name, beside "step" and "time".
type metricLine map[string]float64

// A TrainingSummary is what a stage stores when it finishes.
type TrainingSummary struct {
	KeptStep int                 `json:"kept_step"` // the step whose weights later stages and evals use
	Rows     tables.TrainingRows `json:"rows,omitzero"`
}

// TrainingDir returns the directory of a training stage, which also holds its checkpoints.
func (r *Reader) TrainingDir(id string) string { return filepath.Join(r.Dir, "train", id) }

// IsTrained reports whether a stage of training is finished.
func (r *Reader) IsTrained(id string) bool {
	return fileExists(filepath.Join(r.TrainingDir(id), doneFile))
}

// MarkUntrained marks a stage as unfinished, so that it is trained again.
func (w *Writer) MarkUntrained(id string) error {
	return os.RemoveAll(filepath.Join(w.TrainingDir(id), doneFile))
}

// A TrainingLog records a stage's metrics as JSON lines and for TensorBoard.
type TrainingLog struct {
	// Rows describes the rows that the stage trained on. Set it before [TrainingLog.Finish].
	Rows tables.TrainingRows

	dir             string
	metrics, events *os.File
}

// OpenTrainingLog opens the log of a stage that starts after the given number of steps:
// 0, or the step count of the checkpoint that it resumes from. Later lines are dropped.
func (w *Writer) OpenTrainingLog(id string, steps int) (*TrainingLog, error) {
	log := &TrainingLog{dir: w.TrainingDir(id)}
	path := filepath.Join(log.dir, metricsFile)
	lines, _, err := readLines[metricLine](path)
	if err != nil {
		return nil, err
	}
	lines = slices.DeleteFunc(lines, func(line metricLine) bool { return steps == 0 || int(line["step"]) > steps })
	if err := writeLines(path, lines...); err != nil {
		return nil, err
	}
	if log.metrics, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return nil, err
	}
	log.events, err = openAppend(filepath.Join(log.dir, tfevents.FileName), 0)
	if err == nil {
		err = tfevents.WriteHeader(log.events, time.Now())
	}
	for i := 0; err == nil && i < len(lines); i++ {
		err = log.writeEvent(lines[i])
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// Log records values after the given number of steps. Tables and reports read
// [tables.Loss] and the names declared with it. NaN and infinite values, which
// JSON cannot represent, are omitted.
func (l *TrainingLog) Log(step int, values map[string]float64) error {
	line := metricLine{"step": float64(step), "time": float64(time.Now().UnixMilli()) / 1e3}
	for name, value := range values {
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			line[name] = value
		}
	}
	if err := encodeLine(l.metrics, line); err != nil {
		return err
	}
	return l.writeEvent(line)
}

func (l *TrainingLog) writeEvent(line metricLine) error {
	return tfevents.WriteScalars(l.events, time.UnixMilli(int64(line["time"]*1e3)), int(line["step"]), line.values())
}

func (line metricLine) values() map[string]float64 {
	values := maps.Clone(line)
	delete(values, "step")
	delete(values, "time")
	return values
}

// Finish marks the stage as finished. Call it once the weights of keptStep,
// which later stages and evals use, are stored.
func (l *TrainingLog) Finish(keptStep int) error {
	if err := l.metrics.Sync(); err != nil {
		return err
	}
	return writeJSON(filepath.Join(l.dir, doneFile), TrainingSummary{KeptStep: keptStep, Rows: l.Rows})
}

// Close closes the log's files.
func (l *TrainingLog) Close() error { return errors.Join(l.metrics.Close(), l.events.Close()) }

// ReadCurves returns what a stage has logged so far, sorted by name.
func (r *Reader) ReadCurves(stage Stage) ([]tables.Curve, error) {
	lines, _, err := readLines[metricLine](filepath.Join(r.TrainingDir(stage.Training), metricsFile))
	if err != nil {
		return nil, err
	}
	byName := map[string]tables.Curve{}
	for _, line := range lines {
		for name, value := range line.values() {
			curve := byName[name]
			byName[name] = tables.Curve{
				Stage: stage.Name, Name: name,
				Steps: append(curve.Steps, int(line["step"])), Values: append(curve.Values, value),
			}
		}
	}
	var curves []tables.Curve
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		curves = append(curves, byName[name])
	}
	return curves, nil
}

// ReadTrainingSummary returns the zero value, in which KeptStep is 0, if the stage is unfinished.
func (r *Reader) ReadTrainingSummary(id string) (TrainingSummary, error) {
	if !r.IsTrained(id) {
		return TrainingSummary{}, nil
	}
	return readJSON[TrainingSummary](filepath.Join(r.TrainingDir(id), doneFile))
}

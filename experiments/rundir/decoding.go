package rundir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/tables"
)

const (
	predictionsFile = "predictions.jsonl"
	refusalsFile    = "refusals.jsonl"
)

// A Prediction is a model's response to one item.
type Prediction struct {
	Index     int    `json:"index"` // of the item in its eval
	ID        string `json:"id"`
	Text      string `json:"text"` // as it is scored
	Spans     []Span `json:"spans,omitempty"`
	Tokens    int    `json:"tokens"`
	Truncated bool   `json:"cut_off,omitzero"`
	Error     string `json:"error,omitempty"` // why the item could not be sent to the model
	// Refusal is why a hosted model gave no response: its refusal message, or the name of
	// the filter. Such a prediction is never scored, and its item is requested again.
	Refusal string `json:"refusal,omitempty"`
}

// A Span is a sequence of latent steps within a response.
type Span struct {
	TextOffset int  `json:"at"` // the number of bytes of the response's text that come before it
	Steps      int  `json:"steps"`
	Forced     bool `json:"forced,omitzero"`
	// Latents, if it has rows, is stored by [PredictionWriter.Add] for [Reader.ReadLatents].
	Latents engine.Matrix `json:"-"`
	Stored  *Extent       `json:"latents,omitempty"` // set by [PredictionWriter.Add]
	// Image, if set, is decoded from the latents. [PredictionWriter.Add] stores it as the file
	// Sketch, which is relative to the run directory.
	Image  *picture.RGB `json:"-"`
	Sketch string       `json:"sketch,omitempty"`
}

type decodingSummary struct {
	Latents tables.LatentStats `json:"latents"`
}

func (r *Reader) decodingPath(id, file string) string {
	return filepath.Join(r.Dir, "decode", id, file)
}

// IsDecoded reports whether a decoding is finished.
func (r *Reader) IsDecoded(id string) bool { return fileExists(r.decodingPath(id, doneFile)) }

// ReadPredictions returns the predictions stored so far, in the order of their items.
func (r *Reader) ReadPredictions(id string) ([]Prediction, error) {
	predictions, _, err := readLines[Prediction](r.decodingPath(id, predictionsFile))
	slices.SortFunc(predictions, func(a, b Prediction) int { return cmp.Compare(a.Index, b.Index) })
	return predictions, err
}

// CountRefusals returns the number of items that a hosted model refused in the last attempt.
func (r *Reader) CountRefusals(id string) (int, error) {
	refusals, _, err := readLines[Prediction](r.decodingPath(id, refusalsFile))
	return len(refusals), err
}

// ReadLatentStats returns the statistics of a finished decoding's latents.
func (r *Reader) ReadLatentStats(id string) (*tables.LatentStats, error) {
	summary, err := readJSON[decodingSummary](r.decodingPath(id, doneFile))
	return &summary.Latents, err
}

// A PredictionWriter appends predictions in any order.
type PredictionWriter struct {
	reader               *Reader
	id                   string
	stored               map[int]bool
	predictions, latents *os.File
	latentBytes          int64
	refusals             []Prediction // since the decoding was opened
}

// OpenPredictions opens a decoding, to start or resume it.
func (w *Writer) OpenPredictions(id string) (*PredictionWriter, error) {
	pw := &PredictionWriter{reader: &w.Reader, id: id, stored: map[int]bool{}}
	stored, size, err := readLines[Prediction](w.decodingPath(id, predictionsFile))
	if err != nil {
		return nil, err
	}
	for _, prediction := range stored {
		for _, span := range prediction.Spans {
			if span.Stored != nil {
				pw.latentBytes = span.Stored.endOffset()
			}
		}
		pw.stored[prediction.Index] = true
	}
	// After a power failure, lines may have reached the disk without their latents.
	if info, err := os.Stat(w.decodingPath(id, latentsFile)); pw.latentBytes > 0 && (err != nil || info.Size() < pw.latentBytes) {
		clear(pw.stored)
		size, pw.latentBytes = 0, 0
	}
	if pw.predictions, err = openAppend(w.decodingPath(id, predictionsFile), size); err != nil {
		return nil, err
	}
	if pw.latents, err = openAppend(w.decodingPath(id, latentsFile), pw.latentBytes); err != nil {
		return nil, errors.Join(err, pw.predictions.Close())
	}
	return pw, nil
}

// Has reports whether the item with this index has its prediction.
func (pw *PredictionWriter) Has(index int) bool { return pw.stored[index] }

// Add stores a prediction. A refusal is only collected for [PredictionWriter.Finish].
func (pw *PredictionWriter) Add(prediction Prediction) error {
	if prediction.Refusal != "" {
		pw.refusals = append(pw.refusals, Prediction{Index: prediction.Index, ID: prediction.ID, Refusal: prediction.Refusal})
		return nil
	}
	prediction.Spans = slices.Clone(prediction.Spans)
	for i, span := range prediction.Spans {
		if span.Image != nil {
			var err error
			if prediction.Spans[i].Sketch, err = pw.storeSketch(prediction.Index, i, span.Image); err != nil {
				return err
			}
		}
		if span.Latents.Rows == 0 {
			continue
		}
		extent, err := appendLatents(pw.latents, pw.latentBytes, span.Latents)
		if err != nil {
			return err
		}
		prediction.Spans[i].Stored = &extent
		pw.latentBytes = extent.endOffset()
	}
	pw.stored[prediction.Index] = true
	return encodeLine(pw.predictions, prediction)
}

// Finish stores the statistics of the latents and marks the decoding as finished.
// If any item was refused, it stores the refusals instead and returns an error.
func (pw *PredictionWriter) Finish() error {
	if err := errors.Join(pw.latents.Sync(), pw.predictions.Sync()); err != nil {
		return err
	}
	refusalsPath := pw.reader.decodingPath(pw.id, refusalsFile)
	if len(pw.refusals) > 0 {
		if err := writeLines(refusalsPath, pw.refusals...); err != nil {
			return err
		}
		return fmt.Errorf("the hosted model refused or filtered %d of %d items, so there is no score; run again to retry them (the reasons are in %s)",
			len(pw.refusals), len(pw.refusals)+len(pw.stored), refusalsPath)
	}
	if err := os.RemoveAll(refusalsPath); err != nil {
		return err
	}
	latents, err := pw.reader.computeLatentStats(pw.id)
	if err != nil {
		return err
	}
	return writeJSON(pw.reader.decodingPath(pw.id, doneFile), decodingSummary{Latents: latents})
}

// Close closes the decoding's files.
func (pw *PredictionWriter) Close() error {
	return errors.Join(pw.predictions.Close(), pw.latents.Close())
}

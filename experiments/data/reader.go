package data

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/events"
	"sketchlab/internal/dataset"
)

// A BadRowError describes a row that is too long, or has an image that cannot be decoded or
// that an encoder rejects.
type BadRowError struct {
	ID    string // of the sample or item
	Cause error
}

func (e *BadRowError) Error() string { return e.ID + ": " + e.Cause.Error() }

// ClassifyImageError returns a [BadRowError] unless err is an I/O error. That must stop the
// work, since it may be transient, whereas a stored prediction or a skipped row is permanent.
func ClassifyImageError(id string, err error) error {
	if errors.Is(err, dataset.ErrUnreadable) {
		return fmt.Errorf("%s: %w", id, err)
	}
	return &BadRowError{id, err}
}

// An IndexedSample is a sample with its index in the batch that was requested.
type IndexedSample struct {
	dataset.Sample
	Index int
}

// A Reader reads batches of a corpus, and applies its policy on bad rows.
type Reader struct {
	Corpus Corpus
	// Validate finds a bad image in a batch, whether or not a variant uses that image, so
	// that all variants skip the same rows. It and Log are used only if the corpus skips rows.
	Validate func(context.Context, []IndexedSample) error
	Log      *SkipLog
	// SkippedRows collects the indices in Corpus.Train that were skipped.
	SkippedRows RowSet
}

// Read calls process with some rows of samples. Opening a dataset checks only its images'
// headers, so process may return a [BadRowError]. If the corpus skips bad rows, process is
// then called again without that row.
func (r *Reader) Read(ctx context.Context, samples dataset.Samples, rows []int, process func([]IndexedSample) error) error {
	batch := make([]IndexedSample, len(rows))
	for i, row := range rows {
		sample, err := samples.At(row)
		if err != nil {
			return err
		}
		batch[i] = IndexedSample{sample, i}
	}
	if !r.Corpus.SkipsBadRows {
		return process(batch)
	}
	for len(batch) > 0 {
		err := r.Validate(ctx, batch)
		if err == nil {
			err = process(batch)
		}
		badRow, ok := errors.AsType[*BadRowError](err)
		if !ok {
			return err
		}
		r.Log.add(badRow.ID, badRow.Cause.Error())
		for _, sample := range batch {
			if sample.ID == badRow.ID && samples == r.Corpus.Train {
				r.SkippedRows.Add(rows[sample.Index])
			}
		}
		batch = slices.DeleteFunc(batch, func(s IndexedSample) bool { return s.ID == badRow.ID })
	}
	return nil
}

// A SkipLog reports each skipped row once. It is safe for concurrent use.
type SkipLog struct {
	Events events.Sink
	causes sync.Map // by sample ID
}

func (l *SkipLog) add(id, cause string) {
	if _, isReported := l.causes.LoadOrStore(id, cause); !isReported {
		logSkippedRows(l.Events, &BadRowError{id, errors.New(cause)})
	}
}

// AllGather reports the rows that only other ranks have skipped.
func (l *SkipLog) AllGather(group *ranks.Group) error {
	local := map[string]string{}
	for id, cause := range l.causes.Range {
		local[id.(string)] = cause.(string)
	}
	all, err := ranks.AllGather(group, local)
	for _, causes := range all {
		for id, cause := range causes {
			l.add(id, cause)
		}
	}
	return err
}

func logSkippedRows(sink events.Sink, errs ...error) {
	for _, err := range errs {
		sink.Logf("skipping %v", err)
	}
}

// A RowSet is a set of row indices. The zero RowSet is empty, and safe for concurrent use.
type RowSet struct{ rows sync.Map }

// Add inserts rows.
func (s *RowSet) Add(rows ...int) {
	for _, row := range rows {
		s.rows.Store(row, nil)
	}
}

// Contains reports whether row is in the set.
func (s *RowSet) Contains(row int) bool {
	_, ok := s.rows.Load(row)
	return ok
}

// ListSorted returns the rows in ascending order.
func (s *RowSet) ListSorted() (rows []int) {
	for row := range s.rows.Range {
		rows = append(rows, row.(int))
	}
	slices.Sort(rows)
	return rows
}

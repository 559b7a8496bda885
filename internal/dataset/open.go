package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"

	"sketchlab/engine/hub"
	"sketchlab/internal/dataset/split"
)

// Options selects the rows of a training set.
type Options struct {
	// Exclude omits each subset whose name contains one of these strings. A subset
	// is a directory, or a file at the top level of the source.
	Exclude []string
	// SkipBadRows skips an invalid row instead of returning its error.
	SkipBadRows bool
	// OmitMissingSketches keeps a parquet row whose trace names an empty image cell, without that sketch.
	OmitMissingSketches bool
	// Validation selects the validation split of a source that has one, instead of its train split.
	Validation bool
}

// shouldSkipRow reports whether a row that failed with err is skipped. A missing file makes a
// row invalid, which changes the fingerprint. Any other I/O error may be transient, and is fatal.
func (o Options) shouldSkipRow(err error) bool {
	if _, isIOError := errors.AsType[*fs.PathError](err); !isIOError {
		return o.SkipBadRows
	}
	invalidPath := []error{fs.ErrNotExist, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EINVAL}
	return o.SkipBadRows && slices.ContainsFunc(invalidPath, func(target error) bool { return errors.Is(err, target) })
}

// Open opens a training set: a file, a directory or a dataset on the Hub. In a directory
// tree it reads all files of the first layout that is present, in the order of their names.
// It omits held-out splits, and returns the reason for each skipped row or file. progress may be nil.
func Open(ctx context.Context, source string, options Options, progress hub.Progress) (samples Samples, skipped []error, err error) {
	found, err := findTrainingFiles(ctx, source, options.Exclude, progress)
	if err != nil {
		return nil, nil, err
	}
	names := found.names
	var heldOut []error
	if names[0] != "" { // a file that is itself the source is read regardless of its name
		names, heldOut, err = split.SelectFiles(ctx, source, names, options.Validation, progress)
		if err != nil {
			return nil, nil, err
		}
	}
	paths := found.resolvePaths(names)
	if options.Validation {
		return found.layout.openValidation(source, paths, options)
	}
	samples, skipped, err = found.layout.openSamples(source, paths, options, split.NewRowFilter(split.Unknown, split.Train))
	return samples, append(heldOut, skipped...), err
}

// ListSubsets returns the sorted names of a source's subsets, including the excluded ones.
// A single file has none.
func ListSubsets(ctx context.Context, source string, options Options) ([]string, error) {
	found, err := findTrainingFiles(ctx, source, options.Exclude, nil)
	return slices.Sorted(maps.Keys(found.subsets)), err
}

// openValidation reads the rows of the validation split, or all rows if there is only one split.
func (l layout) openValidation(source string, paths []string, options Options) (Samples, []error, error) {
	allRows := split.NewRowFilter()
	samples, skipped, err := l.openSamples(source, paths, options, allRows)
	splits := allRows.ListSplits()
	if len(splits) < 2 {
		return samples, skipped, err
	}
	if err == nil {
		samples.Close()
	}
	if len(splits[split.Validation]) == 0 {
		return nil, nil, fmt.Errorf("%s has rows of several splits, and none is a validation split", source)
	}
	return l.openSamples(source, paths, options, split.NewRowFilter(split.Validation))
}

// A sampleLoader holds what a layout needs to load a training set.
type sampleLoader struct {
	options Options
	filter  *split.RowFilter
	spill   *spillFile
}

func (l layout) openSamples(source string, paths []string, options Options, filter *split.RowFilter) (Samples, []error, error) {
	spill, err := newSpillFile()
	if err != nil {
		return nil, nil, err
	}
	samples, skipped, loadErr := l.loadSamples(paths, sampleLoader{options: options, filter: filter, spill: spill})
	heldOut, splitErr := filter.DescribeSkipped(source)
	err = cmp.Or(loadErr, splitErr, spill.flush())
	switch {
	case err != nil:
	case samples.Len() > 0:
		return samples, append(heldOut, skipped...), nil
	case len(skipped) > 0:
		err = fmt.Errorf("all %d rows are bad, starting with %w", len(skipped), skipped[0])
	case len(heldOut) > 0:
		err = fmt.Errorf("%s has only rows of held-out splits, by its split field", source)
	default:
		err = fmt.Errorf("%s has no rows", source)
	}
	samples.Close()
	return nil, nil, err
}

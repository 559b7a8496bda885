package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/parquetfile"
)

// zebraSamples is a training set of parquet files in Zebra-CoT's layout. It keeps in
// memory only each row's extent in the spill file.
type zebraSamples struct {
	tables      []*parquetfile.Table
	rows        []zebraRow
	spill       *spillFile
	cellCache   *parquetfile.CellCache
	fingerprint string
}

type zebraRow struct {
	table    *parquetfile.Table
	index    int
	location extent // of its zebraRecord
}

const (
	// maxConcurrentScans bounds the files that are read at once, each of which holds a
	// page of every column in memory.
	maxConcurrentScans = 8
	// cellCacheBytes fits several row groups of a published dataset, or all of a small one.
	cellCacheBytes = 256 << 20
)

func loadZebra(paths []string, loader sampleLoader) (_ Samples, skipped []error, err error) {
	samples := &zebraSamples{spill: loader.spill, cellCache: parquetfile.NewCellCache(cellCacheBytes)}
	scanners := make([]*zebraScanner, len(paths))
	for i, path := range paths {
		table, err := parquetfile.Open(path)
		if err != nil {
			return samples, nil, err
		}
		samples.tables = append(samples.tables, table)
		if scanners[i], err = newZebraScanner(table, loader); err != nil {
			return samples, nil, err
		}
	}
	if err := runScanners(scanners); err != nil {
		return samples, nil, err
	}
	contentHash := sha256.New()
	for _, scanner := range scanners {
		samples.rows = append(samples.rows, scanner.rows...)
		skipped = append(skipped, scanner.skipped...)
		contentHash.Write(scanner.contentHash.Sum(nil))
	}
	samples.fingerprint = hex.EncodeToString(contentHash.Sum(nil))
	return samples, skipped, nil
}

// runScanners returns the first error in file order, regardless of timing: scanners
// start in order, and none is interrupted.
func runScanners(scanners []*zebraScanner) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxConcurrentScans))
	errs := make([]error, len(scanners))
	for i, scanner := range scanners {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			errs[i] = scanner.scanRows()
			return errs[i]
		})
	}
	_ = group.Wait() // its error is among errs
	return cmp.Or(errs...)
}

func (z *zebraSamples) Len() int            { return len(z.rows) }
func (z *zebraSamples) Fingerprint() string { return z.fingerprint }

func (z *zebraSamples) At(i int) (Sample, error) {
	row := z.rows[i]
	id := row.table.FormatLocation(row.index)
	var record zebraRecord
	if err := z.spill.readRecord(row.location, &record); err != nil {
		return Sample{}, fmt.Errorf("%s: %w", id, err)
	}
	toSources := func(cells []imageCell) (sources []picture.Source) {
		for _, cell := range cells {
			read := func() ([]byte, error) { return z.readImage(row, cell) }
			sources = append(sources, imagefile.New(picture.Key(cell.Key), id+": "+cell.Column, read))
		}
		return sources
	}
	return Sample{
		ID: id, Question: record.Question, Answer: record.Answer, Steps: record.Steps,
		Images: toSources(record.Images), Sketches: toSources(record.Sketches),
	}, nil
}

func (z *zebraSamples) readImage(row zebraRow, cell imageCell) ([]byte, error) {
	if cell.Path != "" {
		return picture.ReadFile(imagefile.ResolvePath(row.table.Path, cell.Path))
	}
	return z.cellCache.ReadCell(row.table, row.table.Columns[cell.Column+bytesField], row.index)
}

func (z *zebraSamples) Close() error {
	err := z.spill.file.Close()
	for _, table := range z.tables {
		err = errors.Join(err, table.Close())
	}
	return err
}

package dataset

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/split"
	"sketchlab/plugins"
)

// jsonSamples is a training set in a [JSONLayout]. It keeps in memory only each sample's
// extent in the spill file.
type jsonSamples struct {
	spill       *spillFile
	extents     []extent
	fingerprint string
}

// A sampleRecord is a sample as the spill file stores it.
type sampleRecord struct {
	ID, Question, Answer string
	Steps                []plugins.Step
	Images, Sketches     []imageRecord
}

type imageRecord struct {
	Key  []byte
	Path string
}

func (l JSONLayout) loadSamples(paths []string, loader sampleLoader) (_ Samples, skipped []error, err error) {
	samples := &jsonSamples{spill: loader.spill}
	contentHash := sha256.New()
	err = l.Format.ReadFiles(paths, func(path string, number int, row []byte) (commit func() error) {
		if !loader.filter.AcceptRow(split.ReadJSONField(row)) {
			return func() error { return nil }
		}
		id := l.Format.FormatLocation(path, number)
		sample, err := l.parseValidSample(path, row)
		if err != nil {
			rowErr := fmt.Errorf("%s: %w", id, err)
			return func() error {
				if !loader.options.shouldSkipRow(rowErr) {
					return rowErr
				}
				skipped = append(skipped, rowErr)
				return nil
			}
		}
		sample.ID = id
		content := encodeForFingerprint(sample)
		location, err := samples.storeSample(sample)
		return func() error {
			contentHash.Write(content)
			samples.extents = append(samples.extents, location)
			return err
		}
	})
	if err != nil {
		return samples, nil, err
	}
	samples.fingerprint = hex.EncodeToString(contentHash.Sum(nil))
	return samples, skipped, nil
}

func (l JSONLayout) parseValidSample(path string, row []byte) (Sample, error) {
	sample, err := l.ParseSample(path, row)
	if err != nil {
		return sample, err
	}
	sample.Steps, sample.Answer, err = removeTags(sample.Steps, sample.Answer)
	switch {
	case err != nil:
		return sample, err
	case strings.TrimSpace(sample.Question) == "" && len(sample.Images) == 0:
		return sample, errors.New("the question is empty")
	case sample.Answer == "":
		return sample, errors.New("the answer is empty")
	}
	return sample, nil
}

func (s *jsonSamples) storeSample(sample Sample) (extent, error) {
	toRecords := func(sources []picture.Source) (records []imageRecord) {
		for _, source := range sources {
			file := source.(*imagefile.Source)
			key := file.Key()
			records = append(records, imageRecord{Key: key[:], Path: file.Location()})
		}
		return records
	}
	location, _, err := s.spill.appendRecord(sampleRecord{
		ID: sample.ID, Question: sample.Question, Answer: sample.Answer, Steps: sample.Steps,
		Images: toRecords(sample.Images), Sketches: toRecords(sample.Sketches),
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", sample.ID, err)
	}
	return location, err
}

func (s *jsonSamples) Len() int            { return len(s.extents) }
func (s *jsonSamples) Fingerprint() string { return s.fingerprint }
func (s *jsonSamples) Close() error        { return s.spill.file.Close() }

func (s *jsonSamples) At(i int) (Sample, error) {
	var record sampleRecord
	if err := s.spill.readRecord(s.extents[i], &record); err != nil {
		return Sample{}, err
	}
	toSources := func(images []imageRecord) (sources []picture.Source) {
		for _, image := range images {
			sources = append(sources, imagefile.NewAtPath(picture.Key(image.Key), image.Path))
		}
		return sources
	}
	return Sample{
		ID: record.ID, Question: record.Question, Answer: record.Answer, Steps: record.Steps,
		Images: toSources(record.Images), Sketches: toSources(record.Sketches),
	}, nil
}

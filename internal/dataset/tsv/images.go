package tsv

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/textfile"
)

// maxIndexLength is the length up to which an image cell is another row's index.
const maxIndexLength = 64

// An imageCell holds an image, or else the index of the row whose images it refers to.
type imageCell struct {
	source picture.Source
	index  string
}

func (r rawRow) parseImages() ([]imageCell, error) {
	cell := strings.TrimSpace(r.getCell("image"))
	if cell == "" {
		return r.openImageFiles()
	}
	var images []imageCell
	for i, text := range parseStringOrList(cell) {
		if len(text) <= maxIndexLength {
			images = append(images, imageCell{index: strings.Clone(text)})
			continue
		}
		data, err := decodeBase64(text)
		if err != nil {
			return nil, fmt.Errorf("image: %w", err)
		}
		key, err := imagefile.ComputeKey(data)
		if err != nil {
			return nil, fmt.Errorf("image: %w", err)
		}
		// The closure must not capture r, whose cells can be megabytes.
		schema := r.schema
		row := r.extent
		read := func() ([]byte, error) { return schema.readImage(row, i) }
		images = append(images, imageCell{source: imagefile.New(key, textfile.FormatLocation(schema.path, r.line), read)})
	}
	return images, nil
}

// openImageFiles resolves each image_path in VLMEvalKit's directory images/STEM, or else
// in the directory of the TSV file.
func (r rawRow) openImageFiles() (images []imageCell, err error) {
	for _, name := range parseStringOrList(r.cloneTrimmedCell("image_path")) {
		path := imagefile.ResolvePath(r.schema.path, name)
		kitPath := imagefile.ResolvePath(r.schema.path, filepath.Join("images", textfile.GetStem(r.schema.path), name))
		if _, err := os.Stat(kitPath); err == nil {
			path = kitPath
		}
		source, err := imagefile.Open(path)
		if err != nil {
			return nil, fmt.Errorf("image_path: %w", err)
		}
		images = append(images, imageCell{source: source})
	}
	return images, nil
}

// readImage rereads image i of a row.
func (f *fileSchema) readImage(row extent, i int) ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cells, err := newRecordReader(io.NewSectionReader(file, row.offset, row.size)).readRecord()
	if err != nil || len(cells) < f.columnCount {
		return nil, imagefile.ErrChanged
	}
	texts := parseStringOrList(strings.TrimSpace(cells[f.columns["image"]]))
	if i >= len(texts) {
		return nil, imagefile.ErrChanged
	}
	return decodeBase64(texts[i])
}

func decodeBase64(text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("the cell, which starts %.24q, is not bare base64: %w", text, err)
	}
	return data, nil
}

// resolveImages sets the images of each entry. An index may point forward, so
// this runs after the whole file is read.
func resolveImages(path string, entries []benchmark.Entry, images [][]imageCell) error {
	imagesByID := map[string][]picture.Source{}
	for i, entry := range entries {
		for _, image := range images[i] {
			if image.source != nil {
				imagesByID[entry.ID] = append(imagesByID[entry.ID], image.source)
			}
		}
	}
	for i := range entries {
		entry := &entries[i]
		for _, image := range images[i] {
			switch {
			case image.source != nil:
				entry.Images = append(entry.Images, image.source)
			case imagesByID[image.index] != nil:
				entry.Images = append(entry.Images, imagesByID[image.index]...)
			default:
				return textfile.WrapLineError(path, entry.Line, fmt.Errorf("image: %q is neither an image in base64 nor the index of a row with one", image.index))
			}
		}
	}
	return nil
}

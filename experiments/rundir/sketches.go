package rundir

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"sketchlab/engine/picture"
)

// storeSketch writes the image of one span of an item, and returns its name.
func (pw *PredictionWriter) storeSketch(item, span int, p *picture.RGB) (string, error) {
	name := path.Join("decode", pw.id, "sketches", fmt.Sprintf("%d-%d.png", item, span))
	return name, writeFile(filepath.Join(pw.reader.Dir, name), func(file io.Writer) error {
		_, err := file.Write(p.PNG())
		return err
	})
}

// SketchSource returns the image of a span that has one, to be read when it is decoded.
func (r *Reader) SketchSource(span Span) picture.Source { return storedSketch{r.Dir, span.Sketch} }

type storedSketch struct{ dir, name string }

// Key hashes the file name, which contains the ID of the decoding.
func (s storedSketch) Key() picture.Key { return sha256.Sum256([]byte(s.name)) }

func (s storedSketch) Decode() (*picture.RGB, error) {
	// A run directory may be untrusted, so it must not refer to files outside it.
	file, err := os.OpenInRoot(s.dir, s.name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.dir, err)
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	p, err := picture.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", file.Name(), err)
	}
	return p, nil
}

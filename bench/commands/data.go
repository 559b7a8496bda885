package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/csv"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
)

// tinyModel keeps the model's fraction of a command's time small.
const tinyModel = "model = { source = 'builtin:tiny', width = 24, layers = 1, heads = 2 }\ndecoder.plugin = 'text'\n"

// listDataJobs times "sketchlab check" on an experiment that uses a few rows of a large
// file. The command reads, validates and hashes every row, whereas the baselines only read.
func (b harness) listDataJobs() []job {
	const training, eval = "data.source = '%s'\ntrain = { steps = 1, batch_size = 2 }", "eval = [{ name = 'x', source = '%s' }]"
	newCheckJob := func(name, file, use string, write func(io.Writer) error, contents func(path string) ([]byte, error)) job {
		return job{
			name:    "data: check " + name,
			prepare: chainSteps(b.writeFileOnce(file, write), b.writeTextOnce(file+".toml", tinyModel+fmt.Sprintf(use, file))), run: b.newCommandStep("check", file+".toml"),
			baseline: []string{"read_table", b.path(file)}, result: func() ([]byte, error) { return contents(b.path(file)) },
		}
	}
	return []job{
		newCheckJob("parquet, 10,000 rows with 2 images", "zebra.parquet", training, writeParquet, readSampleContents),
		newCheckJob("JSONL, 200,000 rows of text", "samples.jsonl", training, writeJSONL, readSampleContents),
		newCheckJob("TSV, 10,000 rows with an image", "items.tsv", eval, writeTSV, readItemContents),
	}
}

// newJPEGGenerator returns a source of JPEG files. Noise after the end of the image makes
// each 20 kB long, and distinct from the others even to a compressor.
func newJPEGGenerator() (next func() []byte, err error) {
	var file bytes.Buffer
	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 18_000)
	return func() []byte {
		_, _ = random.Read(noise) // cannot fail
		return slices.Concat(file.Bytes(), noise)
	}, newJPEGWriter(80, 60)(&file)
}

func writeParquet(file io.Writer) error {
	type cell struct {
		Bytes []byte `parquet:"bytes,plain"`
	}
	type row struct {
		Question string `parquet:"Question"`
		Trace    string `parquet:"Text Reasoning Trace"`
		Answer   string `parquet:"Final Answer"`
		Problem  cell   `parquet:"problem_image_1"`
		Sketch   cell   `parquet:"reasoning_image_1"`
	}
	next, err := newJPEGGenerator()
	w := newTextGenerator()
	rows := make([]row, 10_000)
	for i := range rows {
		trace := "THOUGHT 0: " + w.generateText(100) + "<image_start>[reasoning_image_1]<image_end>THOUGHT 1: " + w.generateText(100)
		rows[i] = row{w.generateText(40) + "<image_start>[problem_image_1]<image_end>", trace, strconv.Itoa(i), cell{next()}, cell{next()}}
	}
	return errors.Join(err, parquet.Write(file, rows, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(100)))
}

func writeJSONL(file io.Writer) error {
	w := newTextGenerator()
	lines := jsontext.NewEncoder(file)
	for i := range 200_000 {
		if err := json.MarshalEncode(lines, map[string]any{"question": w.generateText(40), "thoughts": []string{w.generateText(60), w.generateText(60)}, "answer": strconv.Itoa(i)}, json.Deterministic(true)); err != nil {
			return err
		}
	}
	return nil
}

func writeTSV(file io.Writer) error {
	next, err := newJPEGGenerator()
	w := newTextGenerator()
	rows := [][]string{{"index", "question", "answer", "image"}}
	for i := range 10_000 {
		rows = append(rows, []string{strconv.Itoa(i), w.generateText(20), strconv.Itoa(i), base64.StdEncoding.EncodeToString(next())})
	}
	table := csv.NewWriter(file)
	table.Comma = '\t'
	return errors.Join(err, table.WriteAll(rows))
}

// appendRow appends what the baselines report of a row: its answer and its images' hashes.
func appendRow(contents []byte, answer string, images ...picture.Source) []byte {
	contents = append(contents, answer...)
	for _, p := range images {
		key := p.Key()
		contents = append(contents, key[:]...)
	}
	return contents
}

func readSampleContents(path string) (contents []byte, err error) {
	samples, _, err := dataset.Open(context.Background(), path, dataset.Options{}, nil)
	if err != nil {
		return nil, err
	}
	defer samples.Close()
	for i := range samples.Len() {
		s, err := samples.At(i)
		if err != nil {
			return nil, err
		}
		contents = appendRow(contents, s.Answer, append(s.Images, s.Sketches...)...)
	}
	return contents, nil
}

func readItemContents(path string) (contents []byte, err error) {
	items, err := dataset.OpenBenchmark(path, dataset.BenchmarkOptions{})
	if err != nil {
		return nil, err
	}
	defer items.Close()
	for i := range items.Len() {
		item, err := items.At(i)
		if err != nil {
			return nil, err
		}
		contents = appendRow(contents, item.Reference.Answers[0], item.Images...)
	}
	return contents, nil
}

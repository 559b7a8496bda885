package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sketchlab/experiments/rundir"
	"sketchlab/internal/score"
)

const (
	itemCount = 100_000
	rowCount  = 6
)

func (b harness) listResultJobs() []job {
	run := b.newCommandStep("run", "many.toml", "--out", "many")
	prepare := chainSteps(
		b.writeFileOnce("many.jsonl", writeQuestions),
		b.writeTextOnce("many.toml", tinyModel+"eval = [{ name = 'x', source = 'many.jsonl', max_tokens = 1 }]"),
		b.createOnce("many", func(dir string) error { return chainSteps(run, func() error { return replaceResponses(dir) })() }),
	)
	unscored := chainSteps(prepare, b.newRemoveStep("many/score"))
	rows := chainSteps(prepare, b.createOnce("rows", func(dir string) error {
		return chainSteps(unscored, run, func() error { return duplicateRun(b.path("many"), dir) })()
	}))
	return []job{
		{name: "results: run, scoring 100,000 responses", prepare: unscored, run: run},
		{name: "results: table, 6 rows of 100,000", prepare: rows, run: b.newCommandStep("table", "rows")},
		{name: "results: report, 6 rows of 100,000", prepare: rows, run: b.newCommandStep("report", "rows")},
	}
}

func writeQuestions(file io.Writer) error {
	w := newTextGenerator()
	lines := jsontext.NewEncoder(file)
	for range itemCount {
		item := map[string]any{"question": w.generateText(2), "answer": score.FormatOptionLetter(w.random.IntN(3)), "options": []string{"1", "2", "3"}, "category": fmt.Sprint(w.random.IntN(12))}
		if err := json.MarshalEncode(lines, item, json.Deterministic(true)); err != nil {
			return err
		}
	}
	return nil
}

// replaceResponses overwrites the predictions of a run directory's one decoding with realistic responses.
func replaceResponses(dir string) error {
	paths, _ := filepath.Glob(filepath.Join(dir, "decode", "*", "predictions.jsonl"))
	if len(paths) != 1 {
		return fmt.Errorf("%s has %d decodings, expected 1", dir, len(paths))
	}
	forms := []string{"<think>%s</think><answer>%s</answer>", "%s\nThe answer is %s.", `%s \boxed{%s}`}
	w := newTextGenerator()
	var lines []byte
	for i := range itemCount {
		text := fmt.Sprintf(forms[i%len(forms)], w.generateText(80), score.FormatOptionLetter(w.random.IntN(3)))
		line, err := json.Marshal(rundir.Prediction{Index: i, ID: fmt.Sprint(i + 1), Text: text, Tokens: 100})
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	return os.WriteFile(paths[0], lines, 0o666)
}

// duplicateRun copies a run directory, and lists its one run under several names. Each
// is then read as if it had its own files.
func duplicateRun(from, to string) error {
	runDir, err := rundir.Open(from)
	if err != nil {
		return err
	}
	manifest, run := runDir.Manifest, runDir.Manifest.Runs[0]
	manifest.Table.Baseline = run.Name
	for i := 1; i < rowCount; i++ {
		run.Name = fmt.Sprint("row ", i)
		manifest.Runs = append(manifest.Runs, run)
	}
	data, err := json.Marshal(manifest)
	return errors.Join(err, os.CopyFS(to, os.DirFS(from)), os.WriteFile(filepath.Join(to, "manifest.json"), data, 0o666))
}

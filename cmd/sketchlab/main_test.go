package main

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/rogpeppe/go-internal/testscript"

	"sketchlab/engine/picture"
	"sketchlab/experiments"
	"sketchlab/internal/synthetic/maze"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"sketchlab": main}) }

func TestScripts(t *testing.T) {
	models, err := filepath.Abs("../../testdata/models")
	if err != nil {
		t.Fatal(err)
	}
	format1Dir, err := filepath.Abs("../../experiments/rundir/testdata/format-1")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true, Condition: evaluateCondition,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("HF_HUB_OFFLINE", "1")
			env.Setenv("MODELS", models)
			env.Setenv("FORMAT1", format1Dir)
			return os.WriteFile(filepath.Join(env.WorkDir, "small.toml"), []byte(smallExperiment), 0o666)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"wait-for": waitForFile, "files": countFiles, "rejected": expectRejection, "png": writePNG, "zebra": writeZebra, "golden": compareGolden,
			"flip-bit": flipBit, "tokens": saveTokens, "identities": printIdentities, "digests": printDigests,
		},
	})
}

// smallExperiment, which every script finds as small.toml, trains in a fraction of a second.
const smallExperiment = `
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data.source = "builtin:maze"
train = { steps = 3, batch_size = 4 }
eval = [{ name = "maze", source = "builtin:maze", limit = 6, max_tokens = 8 }]
`

func globFiles(ts *testscript.TestScript, pattern string) []string {
	matches, err := filepath.Glob(ts.MkAbs(pattern))
	ts.Check(err)
	return matches
}

func parseInt(ts *testscript.TestScript, arg string) int {
	n, err := strconv.Atoi(arg)
	ts.Check(err)
	return n
}

// waitForFile GLOB waits for a file to exist.
func waitForFile(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(2 * time.Minute); len(globFiles(ts, args[0])) == 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s never appeared", args[0])
		}
	}
}

// countFiles implements "files N GLOB", which checks how many files match and puts the first in $FILE.
func countFiles(ts *testscript.TestScript, _ bool, args []string) {
	matches := globFiles(ts, args[1])
	if len(matches) != parseInt(ts, args[0]) {
		ts.Fatalf("%d files match %s, expected %s", len(matches), args[1], args[0])
	}
	if len(matches) > 0 {
		ts.Setenv("FILE", matches[0])
	}
}

// expectRejection TEXT ARG... checks that sketchlab fails with one line that has TEXT in
// it, and prints nothing else.
func expectRejection(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("sketchlab", args[1:]...)
	stderr := ts.ReadFile("stderr")
	if fmt.Sprint(err) != "exit status 1" || ts.ReadFile("stdout") != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, args[0]) {
		ts.Fatalf("got %v, expected exit status 1 and one line with %q", err, args[0])
	}
}

// flipBit GLOB changes one bit near the end of the last file that matches.
func flipBit(ts *testscript.TestScript, _ bool, args []string) {
	path := slices.Max(globFiles(ts, args[0]))
	data := []byte(ts.ReadFile(path))
	data[len(data)-10] ^= 1
	ts.Check(os.WriteFile(path, data, 0o666))
}

// saveTokens implements "tokens FILE", which writes the prompt and response token IDs
// from the JSON on stdout.
func saveTokens(ts *testscript.TestScript, _ bool, args []string) {
	var answer experiments.Answer
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &answer))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), fmt.Appendln(nil, answer.PromptTokens, answer.Tokens), 0o666))
}

// writePNG implements "png FILE WIDTH HEIGHT", which writes a black image.
func writePNG(ts *testscript.TestScript, _ bool, args []string) {
	width, height := parseInt(ts, args[1]), parseInt(ts, args[2])
	black := picture.RGB{Width: width, Height: height, Pix: make([]uint8, 3*width*height)}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), black.PNG(), 0o666))
}

// writeZebra implements "zebra FILE N [DEFECT]", which writes N mazes in Zebra-CoT's layout.
// DEFECT makes the second row's sketch "missing", or its image "truncated".
func writeZebra(ts *testscript.TestScript, _ bool, args []string) {
	type image struct {
		Bytes []byte `parquet:"bytes"`
	}
	type row struct {
		Question string `parquet:"Question"`
		Trace    string `parquet:"Text Reasoning Trace"`
		Answer   string `parquet:"Final Answer"`
		Image    *image `parquet:"problem_image_1"`
		Sketch   *image `parquet:"reasoning_image_1"`
	}
	png := func(source picture.Source) *image {
		rgb, err := source.Decode()
		ts.Check(err)
		return &image{rgb.PNG()}
	}
	n := parseInt(ts, args[1])
	mazes, err := maze.Task{}.GenerateSamples(nil, n, false)
	ts.Check(err)
	rows := make([]row, n)
	for i := range rows {
		s, err := mazes.At(i)
		ts.Check(err)
		rows[i] = row{
			"Which way? <image_start>[problem_image_1]<image_end>", "THOUGHT 1: Draw it. <image_start>[reasoning_image_1]<image_end>",
			s.Answer, png(s.Images[0]), png(s.Sketches[0]),
		}
	}
	if slices.Contains(args, "missing") {
		rows[1].Sketch = nil
	}
	if slices.Contains(args, "truncated") {
		rows[1].Image.Bytes = rows[1].Image.Bytes[:60]
	}
	ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(args[0])), 0o777))
	ts.Check(parquet.WriteFile(ts.MkAbs(args[0]), rows))
}

// compareGolden implements "golden MODEL N", which checks the JSON on stdout against
// transformers' prompt N and its greedy response.
func compareGolden(ts *testscript.TestScript, _ bool, args []string) {
	var golden struct {
		Prompts []struct{ IDs, Greedy []int32 }
	}
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(filepath.Join(args[0], "golden.json"))), &golden, json.MatchCaseInsensitiveNames(true)))
	var got experiments.Answer
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &got))
	n := parseInt(ts, args[1])
	if expected := golden.Prompts[n]; !slices.Equal(got.PromptTokens, expected.IDs) || !slices.Equal(got.Tokens, expected.Greedy) {
		ts.Fatalf("expected the prompt %v and the response %v", expected.IDs, expected.Greedy)
	}
}

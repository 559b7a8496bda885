package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sketchlab/engine/picture"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/synthetic/mazeplanning"
)

// TestSources runs experiments on data as others publish it.
func TestSources(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/sources", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			hub := httptest.NewServer(newMockHub(filepath.Join(env.WorkDir, "hub")))
			env.Defer(hub.Close)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("HF_ENDPOINT", hub.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"files": countFiles, "rejected": expectRejection, "zebra": writeZebra, "planning": writePlanning,
		},
	})
}

// newMockHub serves each directory OWNER/NAME below root as a dataset with one commit.
func newMockHub(root string) http.Handler {
	files := func(r *http.Request) fs.FS {
		return os.DirFS(filepath.Join(root, r.PathValue("owner"), r.PathValue("name")))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/datasets/{owner}/{name}/revision/main", func(w http.ResponseWriter, r *http.Request) {
		if _, err := fs.Stat(files(r), "."); err != nil {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"sha": %q}`, strings.Repeat("c", 40))
	})
	mux.HandleFunc("/api/datasets/{owner}/{name}/tree/{commit}", func(w http.ResponseWriter, r *http.Request) {
		var tree []any
		_ = fs.WalkDir(files(r), ".", func(path string, _ fs.DirEntry, _ error) error {
			if data, err := fs.ReadFile(files(r), path); err == nil {
				lfs := map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(data)), "size": len(data)}
				tree = append(tree, map[string]any{"type": "file", "path": path, "size": len(data), "lfs": lfs})
			}
			return nil
		})
		_ = json.MarshalWrite(w, tree)
	})
	mux.HandleFunc("/datasets/{owner}/{name}/resolve/{commit}/{path...}", func(w http.ResponseWriter, r *http.Request) {
		data, _ := fs.ReadFile(files(r), r.PathValue("path"))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
	return mux
}

// writePlanning implements "planning FILE N", which writes N mazes in MazePlanning's
// layout, with their images under imgs.
func writePlanning(ts *testscript.TestScript, _ bool, args []string) {
	file := ts.MkAbs(args[0])
	options := synthetic.Options{"maze.sizes": []string{"3x4"}, "maze.cell_pixels": 32}
	mazes, err := mazeplanning.Task{}.GenerateSamples(options, parseInt(ts, args[1]), false)
	ts.Check(err)
	save := func(imageDir string, sources []picture.Source) (paths []string) {
		ts.Check(os.MkdirAll(filepath.Join(filepath.Dir(file), imageDir), 0o777))
		for i, source := range sources {
			rgb, err := source.Decode()
			ts.Check(err)
			paths = append(paths, fmt.Sprintf("%s/%d.png", imageDir, i))
			ts.Check(os.WriteFile(filepath.Join(filepath.Dir(file), paths[i]), rgb.PNG(), 0o666))
		}
		return paths
	}
	var records []any
	for i := range mazes.Len() {
		s, err := mazes.At(i)
		ts.Check(err)
		var label strings.Builder
		for _, step := range s.Steps {
			label.WriteString(step.Thought)
			if step.Sketch {
				label.WriteString("\n<image>\n")
			}
		}
		imageDir := fmt.Sprintf("imgs/size_3_4/%d", i)
		sketches := save(imageDir+"/steps", s.Sketches)
		records = append(records, map[string]any{
			"input_text": "USER: Find the way to the red disc.\n<image>\nASSISTANT:", "input_img": save(imageDir, s.Images),
			"label_text": label.String() + "The goal is reached.", "label_img": sketches,
			"label_actions": strings.Split(s.Answer, ", "), "rl_label_img": sketches, "total_step": 0,
		})
	}
	data, err := json.Marshal(records, jsontext.WithIndent("  "))
	ts.Check(err)
	ts.Check(os.WriteFile(file, data, 0o666))
}

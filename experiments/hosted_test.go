package experiments

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// startHostedServer serves chat completions, with the text and the finish reason that respond returns.
func startHostedServer(t *testing.T, respond func(r *http.Request) (text, finishReason string)) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, finishReason := respond(r)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices": [{"message": {"content": %q}, "finish_reason": %q}]}`, text, finishReason)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestHostedModelReceivesSketchesAndKeyIsNotStored(t *testing.T) {
	const key = "not-a-real-key"
	t.Setenv("TEST_KEY", key)
	var requestCount, imageCount atomic.Int32
	url := startHostedServer(t, func(r *http.Request) (string, string) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Header.Get("Authorization") != "Bearer "+key {
			t.Errorf("a request lacks its body or the key: %v", err)
		}
		requestCount.Add(1)
		if strings.Count(string(body), `"assistant"`) != 2 {
			return "On.<actions>go forward</actions>", "stop"
		}
		imageCount.Add(int32(strings.Count(string(body), "data:image")))
		return "done", "stop"
	})
	for _, sketchCount := range []int{0, 2} {
		requestCount.Store(0)
		imageCount.Store(0)
		dir := t.TempDir()
		overrides := []string{
			"decoder.plugin=imager", "eval.source=builtin:mazeplanning", "eval.limit=2",
			fmt.Sprintf(`hosted={url = %q, model = "m", key_variable = "TEST_KEY", sketches = %v}`, url, sketchCount > 0),
		}
		runDir, run := runToCompletion(t, dir, overrides...)
		messages, err := runExperiment(t, dir, append(overrides, "hosted.concurrency=1")...)
		requireNoError(t, err)
		if requestCount.Load() != 6 || int(imageCount.Load()) != 2*(1+sketchCount) || len(run.Stages) != sketchCount/2 {
			t.Errorf("got %d requests, %d images and %d stages; expected 6, %d and %d", requestCount.Load(), imageCount.Load(), len(run.Stages), 2*(1+sketchCount), sketchCount/2)
		}
		p := readPredictions(t, runDir, run.Evals[0])[1]
		if len(p.Spans) != sketchCount || sketchCount > 0 && (p.Text[p.Spans[1].TextOffset:] != "\ndone" || p.Spans[1].Sketch == "") {
			t.Errorf("got %+v, expected %d sketches, each after its segment", p, sketchCount)
		}
		requireNoError(t, filepath.WalkDir(runDir.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.Contains(messages+readFile(t, path), key) {
				t.Errorf("the key is in %s or in the messages", path)
			}
			return err
		}))
	}
}

func TestHostedRefusalIsRequestedAgain(t *testing.T) {
	var requestCount atomic.Int32
	url := startHostedServer(t, func(*http.Request) (string, string) {
		if requestCount.Add(1) == 2 {
			return "done", "content_filter"
		}
		return "done", "stop"
	})
	dir := t.TempDir()
	overrides := []string{"decoder.plugin=imager", "eval.source=builtin:mazeplanning", "eval.limit=3", fmt.Sprintf(`hosted={url = %q, model = "m", sketches = false}`, url)}
	_, err := runExperiment(t, dir, overrides...)
	requireErrorWith(t, err, "1 of 3")
	runDir, run := runToCompletion(t, dir, overrides...)
	if predictions := readPredictions(t, runDir, run.Evals[0]); requestCount.Load() != 4 || len(predictions) != 3 {
		t.Errorf("got %d requests and %d predictions, expected 4 and 3", requestCount.Load(), len(predictions))
	}
}

func TestRanksDivideHostedConcurrency(t *testing.T) {
	var requestCount, openCount atomic.Int32
	url := startHostedServer(t, func(*http.Request) (string, string) {
		requestCount.Add(1)
		if count := openCount.Add(1); count > 2 {
			t.Errorf("got %d concurrent requests, expected at most 2", count)
		}
		time.Sleep(20 * time.Millisecond)
		openCount.Add(-1)
		return "done", "stop"
	})
	t.Setenv("TEST_KEY", "not-a-real-key")
	w := newWorld(t, t.TempDir(), 3, "eval.source=builtin:mazeplanning", "eval.limit=7",
		fmt.Sprintf(`hosted={url = %q, model = "m", key_variable = "TEST_KEY", concurrency = 2}`, url))
	requireNoError(t, w.runRanks())
	if requestCount.Load() != 7 {
		t.Errorf("got %d requests, expected 7", requestCount.Load())
	}
}

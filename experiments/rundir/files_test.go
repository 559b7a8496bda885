package rundir

import (
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/tables"
)

func TestEncodeLineWritesFormat1(t *testing.T) {
	type visual struct {
		Sketches int `json:"sketches"`
	}
	for expected, value := range map[string]any{
		`{"id":"<a>&\u2028","answer":"","score":1e-7}`:            ItemScore{ID: "<a>&\u2028", Score: 1e-7, Visual: (*visual)(nil)},
		`{"id":"","answer":"","score":0,"visual":{"sketches":0}}`: ItemScore{Visual: &visual{}},
		`{"a":2,"b":1,"step":3}`:                                  metricLine{"step": 3, "b": 1, "a": 2},

		"{\"index\":0,\"id\":\"\",\"text\":\"\uFFFD\",\"spans\":[{\"at\":0,\"steps\":0}],\"tokens\":0}": Prediction{Text: "\xff", Spans: []Span{{}}},

		`{"name":"","value":0,"max":0,"n":0,"influence":null}`:           tables.Metric{},
		`{"name":"","variant":"","seed":0,"settings":null,"decoder":{}}`: Run{Decoder: jsontext.Value("{}")},
	} {
		var line strings.Builder
		requireNoError(t, encodeLine(&line, value))
		if line.String() != expected+"\n" {
			t.Errorf("got %q, expected %q", line.String(), expected+"\n")
		}
	}
}

func TestFormat1ManifestRoundTrips(t *testing.T) {
	const dir = "testdata/format-1"
	manifest, err := readManifest(dir)
	requireNoError(t, err)
	path := filepath.Join(t.TempDir(), manifestFile)
	requireNoError(t, writeJSON(path, manifest))
	expected, err := os.ReadFile(filepath.Join(dir, manifestFile))
	requireNoError(t, err)
	actual, err := os.ReadFile(path)
	requireNoError(t, err)
	if diff := cmp.Diff(string(expected), string(actual)); diff != "" {
		t.Error(diff)
	}
}

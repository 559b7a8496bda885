//go:build hub

package tokenizer

import (
	"path/filepath"
	"testing"

	"sketchlab/engine/hub"
)

func loadHubTokenizer(t testing.TB, id string) *Tokenizer {
	t.Helper()
	dir, err := hub.Model(t.Context(), id, nil)
	if err != nil {
		t.Fatal(err)
	}
	tok, err := Load(filepath.Join(dir, "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func TestPublishedTokenizersMatchReference(t *testing.T) {
	var golden map[string][]goldenCase
	readJSON(t, "testdata/hub.json", &golden)
	for id, cases := range golden {
		t.Run(id, func(t *testing.T) { checkEncoding(t, loadHubTokenizer(t, id), cases) })
	}
}

func BenchmarkParse(b *testing.B) {
	data := loadHubTokenizer(b, "HuggingFaceTB/SmolVLM-256M-Instruct").source
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		mustParse(b, data)
	}
}

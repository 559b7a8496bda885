package qwen3vl

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/cpu"
	"sketchlab/internal/backbone"
	"sketchlab/plugins"
)

// openEdited opens a copy of a test checkpoint after a replacement in its config.json.
func openEdited(t *testing.T, name, old, replacement string) (*backbone.Backbone, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../../testdata/models/"+name)); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "config.json")
	config, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Replace(string(config), old, replacement, 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	backend := cpu.New()
	t.Cleanup(backend.Close)
	b, err := backbone.Open(backend, backbone.Config{Source: dir})
	if err == nil {
		t.Cleanup(func() { b.Close() })
	}
	return b, err
}

func TestInterleaveAxesOfReleasedModels(t *testing.T) {
	expected := append(slices.Repeat([]int{0, 1, 2}, 20), 0, 0, 0, 0)
	if got := interleaveAxes([3]int{24, 20, 20}, 64); !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestOpenRejectsInvalidConfigs(t *testing.T) {
	for _, test := range []struct{ old, replacement, expected string }{
		{`"depth": 3`, `"depth": 1`, "deepstack_visual_indexes [0 1] must be increasing and from 0 to depth - 1, 0"},
		{`"deepstack_visual_indexes": [`, `"deepstack_visual_indexes": [2,`, "deepstack_visual_indexes [2 0 1] must be"},
		{`"num_position_embeddings": 25`, `"num_position_embeddings": 0`, "num_position_embeddings must be"},
		{`"num_position_embeddings": 25`, `"num_position_embeddings": 36`, `"model.visual.pos_embed.weight" has shape [25 8]`},
		{`"rope_type": "default"`, `"rope_type": "yarn"`, `rope scaling of type "yarn" is not supported`},
		{`"qwen3_vl"`, `"qwen3_vl_moe"`, `model_type "qwen3_vl_moe" is not supported`},
	} {
		if _, err := openEdited(t, "qwen3-4", test.old, test.replacement); !strings.Contains(fmt.Sprint(err), test.expected) {
			t.Errorf("got %v, expected %q", err, test.expected)
		}
	}
}

func TestTextConfigAloneTiesEmbeddings(t *testing.T) {
	b, err := openEdited(t, "qwen3-4", `"tie_word_embeddings": true`, `"tie_word_embeddings": false`)
	if err != nil || b.Language.Head != b.Language.Embeddings {
		t.Errorf("got error %v or an untied head, expected a tied one", err)
	}
}

func TestResponsePrefixAndParamGroups(t *testing.T) {
	for name, expected := range map[string]string{"qwen3-4": "", "qwen3": "\n</think>\n\n"} {
		b, err := openEdited(t, name, "", "")
		if err != nil {
			t.Fatal(err)
		}
		if b.ResponsePrefix != expected {
			t.Errorf("%s: got response prefix %q, expected %q", name, b.ResponsePrefix, expected)
		}
		// Each of 3 mergers has a norm and two layers, all with biases.
		if all, projection := len(b.Params(backbone.Connector)), len(b.Params(backbone.Projection)); all != 18 || projection != 12 {
			t.Errorf("%s: got %d connector and %d projection parameters, expected 18 and 12", name, all, projection)
		}
		if _, err := b.AddSpecialTokens([]string{plugins.PictureStart}); !strings.Contains(fmt.Sprint(err), "cannot generate images") {
			t.Errorf("%s: got %v, expected image generation to be rejected", name, err)
		}
	}
}

package backbone

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/cpu"
	"sketchlab/engine/weights"
)

// copyCheckpoint returns a copy of a test checkpoint in which the given files are
// replaced, or deleted where their text is empty.
func copyCheckpoint(t *testing.T, name string, replacements map[string]string) string {
	dir := editCheckpoint(t, name, "config.json", "{", "{")
	for file, text := range replacements {
		path := filepath.Join(dir, file)
		err := os.WriteFile(path, []byte(text), 0o600)
		if err == nil && text == "" {
			err = os.Remove(path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// addConfigKeys returns a copy of a test checkpoint with more keys beside vocab_size.
func addConfigKeys(t *testing.T, name, keys string) string {
	return editCheckpoint(t, name, "config.json", `"vocab_size"`, keys+`, "vocab_size"`)
}

// addHead returns a copy of the tied checkpoint qwen2 that also stores a head: the
// embedding table in float32, with offset added to its last element.
func addHead(t *testing.T, offset float32) (dir string, head []float32) {
	source := must(weights.Open(checkpoints + "qwen2"))
	defer source.Close()
	tensors := map[string]weights.Tensor{}
	for _, name := range source.Names() {
		tensors[name] = must(source.Tensor(name))
	}
	table := tensors["model."+tableName]
	head = table.Float32s()
	head[len(head)-1] += offset
	tensors[headName] = weights.FromFloat32s(table.Shape, head)
	dir = copyCheckpoint(t, "qwen2", nil)
	if err := weights.Write(filepath.Join(dir, weights.SingleFileName), tensors, nil); err != nil {
		t.Fatal(err)
	}
	return dir, head
}

func TestStoredHeadOverridesTiedFlagOnlyIfItDiffers(t *testing.T) {
	for offset, expectedTied := range map[float32]bool{0: true, 1: false} {
		dir, head := addHead(t, offset)
		original := openBackbone(t, Config{Source: dir})
		exported := openBackbone(t, Config{Source: exportCheckpoint(t, original, ExportOptions{})})
		for _, b := range []*Backbone{original, exported} {
			tied := b.Language.Head == b.Language.Embeddings
			if tied != expectedTied || !slices.Equal(b.readValues(b.Language.Head), head) {
				t.Errorf("offset=%v: tied=%v, or the head is not the stored one", offset, tied)
			}
		}
		if exported.config.untied {
			t.Errorf("offset=%v: the export's tie_word_embeddings contradicts its weights", offset)
		}
	}
}

func TestLatentKeysRequireATriggeredDecoder(t *testing.T) {
	const startID = 298
	for keys, expected := range map[string]string{
		`"latent_start_id": 298, "latent_end_id": 299, "latent_size": 3`: "latent_end_id, latent_size, latent_start_id: ",
		`"lvr_start_id": 298`:         "lvr_start_id: ",
		`"think_start_token_id": 298`: "think_start_token_id: ",
	} {
		for _, name := range []string{"qwen-4", "skila"} { // a flat config and a nested one
			b := openBackbone(t, Config{Source: addConfigKeys(t, name, keys)})
			for _, triggers := range [][]int32{nil, {3, 299}} {
				if err := b.CheckTriggers(triggers); !strings.Contains(fmt.Sprint(err), expected) {
					t.Errorf("%s, triggers %v: got %v, expected %q", name, triggers, err, expected)
				}
			}
			if err := b.CheckTriggers([]int32{startID}); err != nil {
				t.Error(err)
			}
		}
	}
	unset := addConfigKeys(t, "qwen-4", `"latent_size": null, "use_latents": false, "decoder_start_token_id": 1`)
	for _, source := range []string{Tiny, checkpoints + "skila", checkpoints + "gemma", unset} {
		if err := openBackbone(t, Config{Source: source}).CheckTriggers(nil); err != nil {
			t.Error(err)
		}
	}
}

func TestSpanLimitsOfReleasedAndExportedCheckpoints(t *testing.T) {
	type options = map[string]any
	checkOptions := func(dir string, expected options) {
		t.Helper()
		if actual := must(Inspect(Config{Source: dir})).DecoderOptions; !maps.Equal(actual, expected) {
			t.Errorf("decoder options %v, expected %v", actual, expected)
		}
	}
	checkOptions(checkpoints+"skila", options{"tokens": int64(3), "min_tokens": int64(0)})
	b := openBackbone(t, Config{Source: checkpoints + "skila"})
	for _, test := range []struct{ trained, expected options }{
		{nil, options{"tokens": int64(5)}},
		{options{"min_tokens": int64(-1), "feed": "target"}, options{"tokens": int64(5)}},
		{options{"min_tokens": 0.0}, options{"tokens": int64(5), "min_tokens": int64(0)}},
		{options{"max_tokens": int64(2)}, options{"tokens": int64(5), "min_tokens": int64(2), "max_tokens": int64(2)}},
	} {
		checkOptions(exportCheckpoint(t, b, ExportOptions{SketchTokens: 5, DecoderOptions: test.trained}), test.expected)
	}
}

func TestOpenRejectsWhatTransformersLoadsDifferently(t *testing.T) {
	type texts = map[string]string
	for _, test := range []struct{ dir, expected string }{
		{copyCheckpoint(t, "qwen-4", texts{"adapter_config.json": "{}"}), "PEFT adapter"},
		{copyCheckpoint(t, "qwen-4", texts{"adapter_config.json": "{}", "config.json": ""}), "merge_and_unload"},
		{addConfigKeys(t, "llama", `"is_causal": false`), "is_causal"},
		{addConfigKeys(t, "llama", `"partial_rotary_factor": 0.5`), "partial_rotary_factor must be 1, not 0.5"},
		{editCheckpoint(t, "llama", "config.json", `"rope_type"`, `"partial_rotary_factor": 0.25, "rope_type"`), "not 0.25"},
		{addConfigKeys(t, "llama", `"transformers_weights": "ema.safetensors"`), `names "ema.safetensors"`},
		{editCheckpoint(t, "skila", "processor_config.json", `"merge_size": 2`, `"merge_size": 1`), "are {4 2 1}, but config.json has {4 2 2}"},
		{copyCheckpoint(t, "skila", texts{"processor_config.json": ""}), "from the base model"},
		{copyCheckpoint(t, "skila", texts{"tokenizer.json": ""}), "save_pretrained"},
		{copyCheckpoint(t, "qwen-4", texts{"tokenizer_config.json": "{}", "added_tokens.json": `{"<new>": 297}`}), `added_tokens.json adds the token "<new>"`},
		{copyCheckpoint(t, "qwen-4", texts{"tokenizer_config.json": `{"added_tokens_decoder": {"297": {"content": "<new>"}}}`}), `tokenizer_config.json adds the token "<new>"`},
	} {
		backend := cpu.New()
		if _, err := Open(backend, Config{Source: test.dir}); !strings.Contains(fmt.Sprint(err), test.expected) {
			t.Errorf("got %v, expected %q", err, test.expected)
		}
		backend.Close()
	}
}

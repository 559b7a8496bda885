package backbone

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

func exportCheckpoint(t *testing.T, b *Backbone, e ExportOptions) string {
	dir := filepath.Join(t.TempDir(), "new", "model")
	if err := b.Export(t.Context(), dir, e); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestExportCopiesUnmodifiedTensors(t *testing.T) {
	defer func(n int) { shardBytes = n }(shardBytes)
	shardBytes = 30_000
	for _, name := range []string{"qwen-4", "gemma-4", "smolvlm"} {
		b := openBackbone(t, Config{Source: checkpoints + name, LoRA: LoRA{Rank: 2, Targets: []string{"v_proj"}}})
		exported := must(weights.Open(exportCheckpoint(t, b, ExportOptions{})))
		defer exported.Close()
		if !slices.Equal(exported.Names(), b.config.dir.Weights.Names()) || len(exported.Files()) < 2 {
			t.Fatalf("%s: the files %v hold %v", name, exported.Files(), exported.Names())
		}
		for _, tensor := range exported.Names() {
			got, expected := must(exported.Tensor(tensor)), must(b.config.dir.Weights.Tensor(tensor))
			if strings.HasSuffix(tensor, "v_proj.weight") && !strings.Contains(tensor, "vision") {
				expected = weights.FromFloat32s(expected.Shape, expected.Float32s()) // a new adapter adds zero
			}
			if got.Type != expected.Type || !bytes.Equal(got.Data, expected.Data) {
				t.Errorf("%s: %s has changed", name, tensor)
			}
		}
	}
}

func TestExportKeepsTypeAndLimits(t *testing.T) {
	for source, limits := range map[string]ImageLimits{
		Tiny:                    {MinTokens: 9, MaxTokens: 9},
		checkpoints + "skila":   {MinTokens: 2, MaxTokens: 6},
		checkpoints + "smolvlm": {MinTokens: 4, MaxTokens: 20},
	} {
		b := openBackbone(t, Config{Source: source, LoRA: LoRA{Rank: 1}})
		reopened := openBackbone(t, Config{Source: exportCheckpoint(t, b, ExportOptions{Type: engine.BF16, Limits: limits})})
		if got := must(reopened.Tower(ImageLimits{})).Limits(); got != limits {
			t.Errorf("%s: the limits are %v", source, got)
		}
		if got := reopened.Language.Blocks[0].Query.Weight.Value.Type; got != engine.BF16 || reopened.config.skila.tokenIDs != nil {
			t.Errorf("%s: trained weights in %v, special tokens %v", source, got, reopened.config.skila.tokenIDs)
		}
	}
}

func TestExportRejectsInvalidRequests(t *testing.T) {
	tiny, qwen := openBackbone(t, Config{Source: Tiny, LoRA: LoRA{Rank: 1}}), openBackbone(t, Config{Source: checkpoints + "qwen-4"})
	tuned := openBackbone(t, Config{Source: checkpoints + "qwen-4", LoRA: LoRA{Rank: 1}})
	nn.NewArena(tuned.backend, tuned.Params(LLM))
	ctx, parent := t.Context(), t.TempDir()
	dir, full := filepath.Join(parent, "out"), exportCheckpoint(t, qwen, ExportOptions{})
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	for expected, err := range map[string]error{
		"is not empty":                 tiny.Export(ctx, full, ExportOptions{}),
		"not a directory":              tiny.Export(ctx, filepath.Join(full, "config.json"), ExportOptions{}),
		"no such architecture":         openBackbone(t, Config{Source: checkpoints + "llama", Tower: indexEncoder{}}).Export(ctx, dir, ExportOptions{}),
		"lacks SkiLa's special tokens": qwen.Export(ctx, dir, ExportOptions{SketchTokens: 1}),
		"canceled":                     qwen.Export(canceled, dir, ExportOptions{}),
		"not trained with LoRA":        qwen.ExportAdapter(ctx, dir, "", ExportOptions{}),
		"PEFT cannot load":             tiny.ExportAdapter(ctx, dir, "", ExportOptions{}),
		"were trained too":             tuned.ExportAdapter(ctx, dir, "", ExportOptions{}),
	} {
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if entries := must(os.ReadDir(parent)); len(entries) > 0 {
		t.Errorf("failed exports left %v", entries)
	}
}

package backbone

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/weights"
)

func TestOpenRestoresAdapters(t *testing.T) {
	for _, name := range []string{"qwen-4", "llama", "qwen2"} { // unused rows; untied and tied tables that grow
		c := Config{Source: checkpoints + name, LoRA: LoRA{Rank: 2, Targets: []string{"q_proj", "up_proj"}}}
		b := openBackbone(t, c)
		must(b.AddSpecialTokens(specialTokens[:1]))
		must(b.AddSpecialTokens(specialTokens[:2]))
		m, tensors, elements := b.Language, map[string]weights.Tensor{}, 0
		if m.Head.Value.Type != engine.BF16 || (m.HeadAdapter == m.EmbeddingAdapter) != m.Config.TiedEmbeddings {
			t.Errorf("%s: the head is %v, or its new rows are not tied as it is", name, m.Head.Value.Type)
		}
		for i, p := range b.Params(Adapters) {
			tensors[p.Name] = weights.FromFloat32s(p.Shape, slices.Repeat([]float32{float32(i + 1)}, p.Value.Len()))
			if strings.Contains(p.Name, ".lora_") {
				elements += p.Value.Len()
			}
		}
		if got := must(Inspect(c)).AdapterParamCount; got != elements {
			t.Errorf("%s: Inspect counts %d elements of %d", name, got, elements)
		}
		c.TrainedWeightsPath = filepath.Join(t.TempDir(), "trained.safetensors")
		if err := weights.Write(c.TrainedWeightsPath, tensors, nil); err != nil {
			t.Fatal(err)
		}

		later := openBackbone(t, c)
		must(later.AddSpecialTokens(specialTokens)) // one more
		for _, p := range later.Params(Adapters) {
			saved := tensors[p.Name].Float32s()
			if expected := slices.Concat(saved, make([]float32, p.Value.Len()-len(saved))); len(saved) == 0 || !slices.Equal(later.readValues(p), expected) {
				t.Errorf("%s: %s is not as it was saved", name, p.Name)
			}
		}
		if !slices.Equal(later.readValues(later.Language.Head)[:m.Head.Value.Len()], b.readValues(m.Head)) {
			t.Errorf("%s: the table under the adapter has changed", name)
		}
		for expected, lora := range map[string]LoRA{"keep the LoRA settings": {}, "has shape": {Rank: 3}} {
			c.LoRA = lora
			if _, err := Open(b.backend, c); err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("%s: got %v, expected %q", name, err, expected)
			}
		}
	}
}

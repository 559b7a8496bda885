package randommodel

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"sketchlab/core"
	"sketchlab/engine/cpu"
	"sketchlab/engine/picture"
	"sketchlab/internal/backbone"
	_ "sketchlab/internal/backbone/families"
	"sketchlab/plugins"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestReleasedSizes(t *testing.T) {
	for expected, l := range map[int]layout{
		3_754_622_976: Qwen3B.buildLayout(), 8_292_166_656: Qwen7B.buildLayout(), 428_225_600: SigLIP.buildLayout(), 303_507_456: CLIP.buildLayout(),
	} {
		got := 0
		for _, tensor := range l {
			got += tensor.Len()
		}
		if got != expected {
			t.Errorf("a model has %d parameters, expected %d", got, expected)
		}
	}
}

func TestResponsesFollowTransitions(t *testing.T) {
	q := Qwen{TransformerSize: TransformerSize{128, 256, 2, 4}, KVHeads: 2, VocabSize: 300, Tower: TransformerSize{16, 16, 1, 1}}
	q.Transitions = []Transition{{From: []int32{1}, To: []int32{7, 8}}, {From: []int32{7, 8}, To: []int32{3}}, {From: []int32{3}, To: []int32{1}}}
	backend := cpu.New()
	defer backend.Close()
	b := must(backbone.Open(backend, backbone.Config{Source: writeModel(t, q)}))
	defer b.Close()
	response := generateTokens(t, b.NewModel(plugins.Targets{}), plugins.Sequence{&plugins.Text{IDs: []int32{1}}}, 6)
	for i, token := range response {
		if !slices.Contains(q.Transitions[i%3].To, token) {
			t.Fatalf("the response %v violates the transitions at %d", response, i)
		}
	}
}

func writeModel(t testing.TB, q Qwen) string {
	dir := filepath.Join(t.TempDir(), "model")
	if err := q.Write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestLoadingCopiesNoMatrix(t *testing.T) {
	dir := writeModel(t, Qwen{TransformerSize: TransformerSize{512, 2048, 1, 4}, KVHeads: 1, VocabSize: 4096, Tied: true, Tower: TransformerSize{512, 2048, 1, 16}})
	backend := cpu.New()
	defer backend.Close()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	b := must(backbone.Open(backend, backbone.Config{Source: dir, LoRA: backbone.LoRA{Rank: 1}}))
	defer b.Close()
	must(b.AddSpecialTokens([]string{"<a>", "<b>"}))
	runtime.ReadMemStats(&after)
	if used, oneMLP := after.TotalAlloc-before.TotalAlloc, uint64(2*512*2048); used >= oneMLP {
		t.Errorf("loading allocated %d bytes, and a matrix of an MLP takes %d", used, oneMLP)
	}
	images := must(must(b.Tower(backbone.ImageLimits{})).Encode([]*picture.RGB{picture.New(56, 56)}))
	generateTokens(t, b.NewModel(plugins.Targets{}), must(b.BuildPrompt("", "Hello", images)), 2)
}

func generateTokens(t testing.TB, m *core.Model, prompt plugins.Sequence, tokens int) (response []int32) {
	request := func(yield func(core.Request, error) bool) {
		yield(core.Request{Prompt: prompt, MaxTokens: tokens}, nil)
	}
	err := (&core.Generator{Model: m, BatchSize: 1}).Run(t.Context(), request, func(r core.Response) error {
		response = r.Tokens
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return response
}

// BenchmarkDecode runs two of 3B's layers, with their fraction of its vocabulary.
func BenchmarkDecode(b *testing.B) {
	dir := writeModel(b, Qwen{TransformerSize: TransformerSize{2048, 11008, 2, 16}, KVHeads: 2, VocabSize: 8448, Tied: true, Tower: TransformerSize{64, 64, 1, 16}})
	for _, rank := range []int{0, 16} {
		b.Run(fmt.Sprint("rank ", rank), func(b *testing.B) {
			backend := cpu.New()
			defer backend.Close()
			m := must(backbone.Open(backend, backbone.Config{Source: dir, LoRA: backbone.LoRA{Rank: rank}}))
			defer m.Close()
			must(m.AddSpecialTokens([]string{"<a>", "<b>", "<c>"}))
			for b.Loop() {
				generateTokens(b, m.NewModel(plugins.Targets{}), plugins.Sequence{&plugins.Text{IDs: []int32{1}}}, 32)
			}
		})
	}
}

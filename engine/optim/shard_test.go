package optim

import (
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/ranks"
)

// A countingBackend is a backend that counts the requested bytes and allocates nothing.
type countingBackend struct {
	engine.Backend
	bytes int
}

func (b *countingBackend) New(rows, cols int) engine.Tensor {
	b.bytes += 4 * rows * cols
	return engine.Tensor{Buffer: b, Rows: rows, Cols: cols}
}

func (*countingBackend) Copy(_, _ engine.Tensor) {}
func (*countingBackend) Free()                   {}

// newQwen7B returns the language model of Qwen2.5-VL-7B, without values. It is built small, to
// avoid initializing the weights, and its shapes are then enlarged.
func newQwen7B(t *testing.T) (*models.LanguageModel, []*nn.Param) {
	b := cpu.New()
	t.Cleanup(b.Close)
	source := models.NewSource(b).Seeded(1)
	m := models.NewLanguageModel(source, models.LanguageConfig{
		VocabSize: 32, HiddenSize: 8, Layers: 28, IntermediateSize: 16, Heads: 2, KVHeads: 1, HeadSize: 128, QKVBias: true, Frequencies: models.RoPEFrequencies(64, 1e6),
	})
	dims := map[int]int{1: 1, 32: 152064, 8: 3584, 16: 18944, 2 * 128: 28 * 128, 128: 4 * 128}
	for _, p := range source.Params() {
		p.Value.Rows, p.Value.Cols = dims[p.Value.Rows], dims[p.Value.Cols]
	}
	return m, source.Params()
}

// The figures in docs/scaling.md come from this test.
func TestQwen7BFitsEightGPUs(t *testing.T) {
	const gpuMemory, reserve = 80e9, 10e9 // the reserve is for CUDA, the encoders and the connector
	m, params := newQwen7B(t)
	b := &countingBackend{}
	New(b, Config{Groups: []ParamGroup{{Params: params}}, Ranks: ranks.New(nil, 0, make([]string, 8))})
	if expected := 7_615_616_512 * (4*8 + 12) / 8; b.bytes != expected {
		t.Errorf("a rank holds %d bytes of weights, gradient and moments, expected %d", b.bytes, expected)
	}
	for _, c := range []struct {
		tokens          int
		recompute, fits bool
	}{{1024, false, true}, {4096, false, false}, {4096, true, true}, {8192, true, true}, {16384, true, true}} {
		var batch models.Batch
		var tokens nn.Selection
		tokens.Take(0, 0, c.tokens)
		batch.OutputRows.Take(0, 0, c.tokens/2)
		m.AppendSequence(&batch, make([]engine.Position, c.tokens), nil)
		g := nn.NewGraph()
		g.Recompute = c.recompute
		m.Loss(m.Forward(m.Embed(g, &tokens), &batch), &nn.Labels{})
		plan, err := g.Differentiate(b)
		if err != nil {
			t.Fatal(err)
		}
		size := float64(plan.WorkspaceBytes()) * 9 / 8 // a plan allocates 1/8 of headroom
		t.Logf("%+v: the workspace is %.1f GB", c, size/1e9)
		if (float64(b.bytes)+size+reserve < gpuMemory) != c.fits {
			t.Errorf("%+v: got fits=%v with %.1f GB of weights and optimizer state", c, !c.fits, float64(b.bytes)/1e9)
		}
	}
}

package core

import (
	"math/rand/v2"
	"testing"

	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

// BenchmarkStep trains a model of the quickstart's size, where the work between
// matmuls matters most.
func BenchmarkStep(b *testing.B) {
	backend := cpu.New()
	defer backend.Close()
	s, r := models.NewSource(backend).Seeded(1), rand.New(rand.NewPCG(1, 2))
	m := &Model{
		Backend: backend, Connector: linearConnector{models.NewLinear(s.In("connector"), featureSize, 64, true)},
		Language: models.NewLanguageModel(s, models.LanguageConfig{
			VocabSize: 320, HiddenSize: 64, Layers: 4, IntermediateSize: 192, Heads: 4, KVHeads: 4, HeadSize: 16,
			Epsilon: 1e-6, QKVBias: true, Frequencies: models.RoPEFrequencies(8, 100),
		}),
	}
	trainer, err := NewTrainer(m, nil, 0, optim.Config{Groups: []optim.ParamGroup{{Params: s.Params(), LearningRate: 1e-4}}, Schedule: "constant", Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8})
	if err != nil {
		b.Fatal(err)
	}
	var batch []plugins.Sequence
	for range 32 {
		batch = append(batch, plugins.Sequence{
			&plugins.Picture{Features: newRandomMatrix(r, 16, featureSize)},
			&plugins.Text{IDs: make([]int32, 6)},
			&plugins.Text{IDs: make([]int32, 20+r.IntN(14)), Supervised: true},
		})
	}
	for b.Loop() {
		if _, err := trainer.Step([][]plugins.Sequence{batch}); err != nil {
			b.Fatal(err)
		}
	}
}

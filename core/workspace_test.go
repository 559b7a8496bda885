package core

import (
	"math/rand/v2"
	"testing"

	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

func TestWorkspaceBytesEqualThoseOfARealStep(t *testing.T) {
	shape := BatchShape{Tokens: 90, ImageTokens: 20, SupervisedTokens: 40}
	image := &plugins.Picture{Features: newRandomMatrix(rand.New(rand.NewPCG(1, 2)), shape.ImageTokens, featureSize)}
	sample := plugins.Sequence{image, newText(make([]int32, 30)...), &plugins.Text{IDs: make([]int32, shape.SupervisedTokens), Supervised: true}}
	for _, recompute := range []bool{false, true} {
		m, params := newModel(t)
		m.Recompute = recompute
		got, err := m.TrainingWorkspaceBytes(shape, params, false)
		requireNoError(t, err)
		if params[0].Grad.Exists() {
			t.Fatal("a placeholder gradient is still attached")
		}
		trainer := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params})
		trainSteps(t, trainer, 1, []plugins.Sequence{sample}, []plugins.Sequence{sample})
		if expected := trainer.activePlan.WorkspaceBytes(); got != expected {
			t.Errorf("recompute=%v: got %d bytes for training, expected %d", recompute, got, expected)
		}
		prefill, err := m.PrefillWorkspaceBytes(shape)
		requireNoError(t, err)
		if prefill <= 0 || prefill >= got {
			t.Errorf("got %d bytes for prefill, expected fewer than training's %d", prefill, got)
		}
	}
}

package parttrain

import (
	"math"
	"testing"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

// A quadraticTask has its minimum where every weight is 1.
type quadraticTask struct {
	plugins.Task
	weights, gradients [10]float32
}

func (q *quadraticTask) Tensors() []engine.Named {
	return []engine.Named{{Name: "w", Shape: []int{len(q.weights)}}}
}
func (q *quadraticTask) Export(dst []float32) error        { copy(dst, q.weights[:]); return nil }
func (q *quadraticTask) Import(src []float32) error        { copy(q.weights[:], src); return nil }
func (q *quadraticTask) TakeGradients(dst []float32) error { copy(dst, q.gradients[:]); return nil }

func (q *quadraticTask) Learn(plugins.Examples) (map[string]float64, error) {
	loss := 0.0
	for i, w := range q.weights {
		q.gradients[i] = 2 * (w - 1)
		loss += float64((w - 1) * (w - 1))
	}
	return map[string]float64{"distance": loss}, nil
}

func TestStepPushesWeights(t *testing.T) {
	backend := cpu.New()
	defer backend.Close()
	task := &quadraticTask{}
	for i := range task.weights {
		task.weights[i] = 0.03 * float32(i-4)
	}
	part, err := core.NewPart(backend, plugins.Part{Name: "head", Weights: task, Task: task})
	if err != nil {
		t.Fatal(err)
	}
	trainer := New(part, optim.Config{Groups: []optim.ParamGroup{{Params: part.Params, LearningRate: 0.1}}, Steps: 100, Beta1: 0.5, Beta2: 0.9, Epsilon: 1e-8})
	defer trainer.Close()
	for range 100 {
		if _, _, err := trainer.Step(plugins.Examples{}); err != nil {
			t.Fatal(err)
		}
	}
	for i, w := range task.weights {
		if !(math.Abs(float64(w-1)) <= 1e-2) {
			t.Errorf("the plugin's weight %d: got %v, expected 1", i, w)
		}
	}
}

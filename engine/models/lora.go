package models

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// A LoRAAdapter adds Scale · Up × Down to a weight of shape [out, in], which can
// then stay frozen in its stored type (LoRA).
type LoRAAdapter struct {
	Down, Up *nn.Param // [rank, in] and [out, rank]
	Scale    float32
}

// AddLoRA gives l an adapter. Names, scale and initialization are PEFT's: a new
// adapter adds zero.
func (l *Linear) AddLoRA(s Source, rank int, alpha float64) {
	out, in := l.Weight.Value.Rows, l.Weight.Value.Cols
	l.Adapter = &LoRAAdapter{
		Down:  s.Param("lora_A.weight", FanIn(in), rank, in),
		Up:    s.Param("lora_B.weight", Constant(0), out, rank),
		Scale: float32(alpha / float64(rank)),
	}
}

// NewRowAdapter returns the adapter that adds shifts to consecutive rows of a table,
// starting at row first. Its Up is a constant one-hot matrix, [rows, len(shifts)].
func NewRowAdapter(m engine.Memory, shifts *nn.Param, first, rows int) *LoRAAdapter {
	oneHot := engine.NewMatrix(rows, shifts.Value.Rows)
	for i := range oneHot.Cols {
		oneHot.Row(first + i)[i] = 1
	}
	t := weights.FromFloat32s([]int{rows, oneHot.Cols}, oneHot.Data)
	up := &nn.Param{Name: shifts.Name + " rows", Shape: t.Shape, Value: m.Wrap(t.Type, rows, oneHot.Cols, t.Data)}
	return &LoRAAdapter{Down: shifts, Up: up, Scale: 1}
}

// projectDown returns Scale · x × Downᵀ, the input of Up.
func (a *LoRAAdapter) projectDown(x nn.Value) nn.Value {
	return nn.Scale(nn.Linear(x, a.Down, nil, nn.Value{}), a.Scale)
}

// Merge returns the given rows of weight + Scale · Up × Down.
func (a *LoRAAdapter) Merge(b engine.Backend, weight engine.Tensor, rows engine.Range) []float32 {
	merged, down := b.New(rows.Len(), weight.Cols), b.New(a.Down.Value.Rows, weight.Cols)
	defer merged.Free()
	defer down.Free()
	b.Copy(merged, weight.Slice(rows.Start, rows.End))
	b.Scale(down, a.Down.Value, a.Scale)
	b.MatMul(engine.MatMul{C: merged, Addend: merged, A: a.Up.Value.Slice(rows.Start, rows.End), B: down})
	values := make([]float32, merged.Len())
	b.Read(values, merged)
	return values
}

package models

import (
	"math"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// Features is a vision tower's output for one image.
type Features struct {
	Tokens     engine.Matrix
	Rows, Cols int // the token grid, in row-major order
	Summary    []float32
}

// batchPatches is the patch count at which a batch takes no more images. It keeps
// matmuls efficient and memory bounded, however many images there are.
const batchPatches = 2048

// newPatchEmbedding returns a convolution whose stride equals its kernel size, as a
// linear layer of unit gain.
func newPatchEmbedding(s Source, hiddenSize int, bias bool, kernelShape ...int) *Linear {
	init := Normal(1 / math.Sqrt(float64(countElements(kernelShape))))
	l := &Linear{Weight: s.Param("weight", init, append([]int{hiddenSize}, kernelShape...)...)}
	if bias {
		l.Bias = s.Param("bias", Constant(0), hiddenSize)
	}
	return l
}

// SplitQKV splits a frozen, fused projection into three layers that alias its memory.
func SplitQKV(fused *Linear) (q, k, v *Linear) {
	weight, bias := fused.Weight, fused.Bias
	n := weight.Value.Rows / 3
	sliceLayer := func(i int) *Linear {
		return &Linear{
			Weight: &nn.Param{Name: weight.Name, Shape: []int{n, weight.Value.Cols}, Value: weight.Value.Slice(i*n, (i+1)*n)},
			Bias:   &nn.Param{Name: bias.Name, Shape: []int{n}, Value: bias.Value.View(i*n, 1, n)},
		}
	}
	return sliceLayer(0), sliceLayer(1), sliceLayer(2)
}

// A Merger is a connector that maps each group of concatenated patches to one embedding.
type Merger struct {
	InputNorm *Norm
	MLP       *MLP
}

// NewMerger returns a merger with an RMS norm, for groups of patchCount patches. A new
// one's last layer has gain times the standard deviation of PyTorch's default.
func NewMerger(s Source, patchSize, patchCount, out int, gain float64) *Merger {
	in := patchCount * patchSize
	return &Merger{
		InputNorm: NewNorm(s.In("ln_q"), engine.Norm{Epsilon: 1e-6}, patchSize),
		MLP: &MLP{
			Up: NewLinear(s.In("mlp.0"), in, in, true),
			Down: &Linear{
				Weight: s.Param("mlp.2.weight", Normal(gain/math.Sqrt(3*float64(in))), out, in),
				Bias:   s.Param("mlp.2.bias", FanIn(in), out),
			},
			Activation: engine.GELU,
		},
	}
}

// InputSize returns the size of a group.
func (m *Merger) InputSize() int { return m.MLP.Up.Weight.Value.Cols }

// Norm applies InputNorm to each slice of a group that has the norm's size.
func (m *Merger) Norm(groups nn.Value) nn.Value { return m.InputNorm.ForwardGrouped(groups) }

// Project maps normalized groups to embeddings.
func (m *Merger) Project(groups nn.Value) nn.Value { return m.MLP.Forward(groups) }

// Forward applies Norm and Project.
func (m *Merger) Forward(groups nn.Value) nn.Value { return m.Project(m.Norm(groups)) }

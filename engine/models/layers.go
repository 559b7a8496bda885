package models

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// Linear is a linear layer. Bias and Adapter may be nil.
type Linear struct {
	Weight, Bias *nn.Param
	Adapter      *LoRAAdapter
}

// NewLinear returns the layer whose tensors are s's weight and bias.
func NewLinear(s Source, in, out int, bias bool) *Linear {
	l := &Linear{Weight: s.Param("weight", FanIn(in), out, in)}
	if bias {
		l.Bias = s.Param("bias", FanIn(in), out)
	}
	return l
}

// Forward applies the layer to each row of x.
func (l *Linear) Forward(x nn.Value) nn.Value { return l.ForwardResidual(nn.Value{}, x) }

// ForwardResidual returns residual + Forward(x), in one pass.
func (l *Linear) ForwardResidual(residual, x nn.Value) nn.Value {
	y := nn.Linear(x, l.Weight, l.Bias, residual)
	if a := l.Adapter; a != nil {
		return nn.Linear(a.projectDown(x), a.Up, nil, y)
	}
	return y
}

// Norm is an RMS norm, or a layer norm with a bias.
type Norm struct {
	Kind         engine.Norm
	Weight, Bias *nn.Param
}

// NewNorm returns the norm whose tensors are s's weight and bias.
func NewNorm(s Source, kind engine.Norm, size int) *Norm {
	n := &Norm{Kind: kind, Weight: s.Param("weight", Constant(float64(1-kind.Offset)), size)}
	if kind.Centered {
		n.Bias = s.Param("bias", Constant(0), size)
	}
	return n
}

// Forward normalizes each row of x.
func (n *Norm) Forward(x nn.Value) nn.Value { return nn.Normalize(n.Kind, x, n.Weight, n.Bias) }

// ForwardGrouped normalizes each consecutive group of a row, of the norm's size.
func (n *Norm) ForwardGrouped(x nn.Value) nn.Value {
	return nn.Reshape(n.Forward(nn.Reshape(x, n.Weight.Value.Cols)), x.Cols())
}

// MLP is Down(f(Up x)) or, with a gate, Down(f(Gate x) · Up x).
type MLP struct {
	Gate, Up, Down *Linear
	Activation     engine.Activation
}

// NewGatedMLP returns an MLP with the tensors gate_proj, up_proj and down_proj.
func NewGatedMLP(s Source, hiddenSize, intermediateSize int, activation engine.Activation, bias bool) *MLP {
	return &MLP{
		Gate:       NewLinear(s.In("gate_proj"), hiddenSize, intermediateSize, bias),
		Up:         NewLinear(s.In("up_proj"), hiddenSize, intermediateSize, bias),
		Down:       NewLinear(s.In("down_proj"), intermediateSize, hiddenSize, bias),
		Activation: activation,
	}
}

// Forward applies the MLP to each row of x.
func (m *MLP) Forward(x nn.Value) nn.Value { return m.ForwardResidual(nn.Value{}, x) }

// ForwardResidual returns residual + Forward(x).
func (m *MLP) ForwardResidual(residual, x nn.Value) nn.Value {
	if m.Gate == nil {
		return m.Down.ForwardResidual(residual, nn.Activate(m.Activation, m.Up.Forward(x), nn.Value{}))
	}
	return m.Down.ForwardResidual(residual, nn.Activate(m.Activation, m.Gate.Forward(x), m.Up.Forward(x)))
}

// ParseActivation returns the activation that transformers calls name.
func ParseActivation(name string) (engine.Activation, error) {
	switch name {
	case "silu", "swish":
		return engine.SiLU, nil
	case "gelu":
		return engine.GELU, nil
	case "gelu_pytorch_tanh", "gelu_new":
		return engine.GELUTanh, nil
	case "quick_gelu":
		return engine.QuickGELU, nil
	}
	return 0, fmt.Errorf("activation %q is not supported", name)
}

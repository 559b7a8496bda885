package vae

import (
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// A convolution has a 3 × 3 filter and a bias.
type convolution struct{ weight, bias *nn.Param }

func newConvolution(s models.Source, in, out int) *convolution {
	return &convolution{s.Param("weight", models.FanIn(9*in), out, in, 3, 3), s.Param("bias", models.FanIn(9*in), out)}
}

func (c *convolution) forward(size engine.ImageSize, x nn.Value) nn.Value {
	return c.forwardResidual(nn.Value{}, size, x)
}

func (c *convolution) forwardResidual(residual nn.Value, size engine.ImageSize, x nn.Value) nn.Value {
	return nn.Convolve(size, x, c.weight, c.bias, residual)
}

// newPointwiseConvolution returns a convolution with a 1 × 1 filter.
func newPointwiseConvolution(s models.Source, in, out int) *models.Linear {
	return &models.Linear{Weight: s.Param("weight", models.FanIn(in), out, in, 1, 1), Bias: s.Param("bias", models.FanIn(in), out)}
}

type groupNorm struct {
	groups       int
	weight, bias *nn.Param
}

func (c Config) newNorm(s models.Source, channels int) *groupNorm {
	return &groupNorm{c.Groups, s.Param("weight", models.Constant(1), channels), s.Param("bias", models.Constant(0), channels)}
}

func (n *groupNorm) forward(size engine.ImageSize, x nn.Value) nn.Value {
	return nn.NormalizeGroups(engine.GroupNorm{Size: size, Groups: n.groups, Epsilon: 1e-6}, x, n.weight, n.bias)
}

// forwardSiLU returns SiLU(forward(x)). The kernel processes one row at a time, so x is
// reshaped to one row per image row.
func (n *groupNorm) forwardSiLU(size engine.ImageSize, x nn.Value) nn.Value {
	imageRows := nn.Reshape(n.forward(size, x), size.Width*x.Cols())
	return nn.Reshape(nn.Activate(engine.SiLU, imageRows, nn.Value{}), x.Cols())
}

type residualBlock struct {
	norm1, norm2 *groupNorm
	conv1, conv2 *convolution
	shortcut     *models.Linear // nil unless the channel count changes
}

func (c Config) newResidualBlock(s models.Source, in, out int) *residualBlock {
	b := &residualBlock{
		norm1: c.newNorm(s.In("norm1"), in), conv1: newConvolution(s.In("conv1"), in, out),
		norm2: c.newNorm(s.In("norm2"), out), conv2: newConvolution(s.In("conv2"), out, out),
	}
	if in != out {
		b.shortcut = newPointwiseConvolution(s.In("conv_shortcut"), in, out)
	}
	return b
}

func (b *residualBlock) forward(size engine.ImageSize, x nn.Value) nn.Value {
	h := b.norm2.forwardSiLU(size, b.conv1.forward(size, b.norm1.forwardSiLU(size, x)))
	if b.shortcut != nil {
		x = b.shortcut.Forward(x)
	}
	return b.conv2.forwardResidual(x, size, h)
}

// A midBlock is two residual blocks, with single-head attention between them.
type midBlock struct {
	first, second             *residualBlock
	norm                      *groupNorm // nil without attention
	query, key, value, output *models.Linear
}

func (c Config) newMidBlock(s models.Source) midBlock {
	channels := c.FeatureChannels()
	m := midBlock{first: c.newResidualBlock(s.In("resnets.0"), channels, channels), second: c.newResidualBlock(s.In("resnets.1"), channels, channels)}
	if c.Attention {
		s := s.In("attentions.0")
		linear := func(name, legacyName string) *models.Linear {
			if !s.Has(name+".weight") && s.Has(legacyName+".weight") {
				name = legacyName
			}
			return models.NewLinear(s.In("%s", name), channels, channels, true)
		}
		m.norm = c.newNorm(s.In("group_norm"), channels)
		m.query, m.key = linear("to_q", "query"), linear("to_k", "key")
		m.value, m.output = linear("to_v", "value"), linear("to_out.0", "proj_attn")
	}
	return m
}

func (m *midBlock) forward(size engine.ImageSize, x nn.Value, mask *nn.Scope) nn.Value {
	x = m.first.forward(size, x)
	if m.norm != nil {
		h := m.norm.forward(size, x)
		attention := nn.Attention{HeadSize: x.Cols(), Scope: mask}
		x = m.output.ForwardResidual(x, nn.Attend(attention, m.query.Forward(h), m.key.Forward(h), m.value.Forward(h)))
	}
	return m.second.forward(size, x)
}

// Package perceiver is the vision head of Latent Sketchpad, a Perceiver-AR.
package perceiver

import (
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// A Config describes a [Model].
type Config struct {
	// Input is the language model's hidden size, and Output is the size of a token's features.
	Input, Output int
	// A token is [Rows, HiddenSize]. If Rows × HiddenSize differs from Output, a final
	// linear layer projects it.
	Rows, HiddenSize               int
	Heads, CrossLayers, SelfLayers int
	// Of the Positions, the first Prefix are for the context.
	Prefix, Positions int
	// Dropout is the fraction of the prefix that a cross-attention block drops in training.
	Dropout float64
}

// A Model predicts the features of each token of an image from the language model's
// hidden state before that token. Its context is the embeddings of earlier images.
type Model struct {
	Config      Config
	mlp         *models.MLP
	positions   *nn.Param
	rotary      *models.RoPE
	cross, self []*transformerBlock
	output      *models.Linear // may be nil
}

// A transformerBlock attends causally and, if it has a contextNorm, to the context.
type transformerBlock struct {
	norm, contextNorm, mlpNorm *models.Norm
	qkv                        []*nn.Param // query, key and value weights, concatenated
	output                     *models.Linear
	mlp                        *models.MLP
}

var (
	weightInit = models.Normal(0.02)
	layerNorm  = engine.Norm{Centered: true, Epsilon: 1e-5}
)

// New returns the head whose tensors are named as in the authors'
// regression_head.
func New(s models.Source, c Config) *Model {
	body := s.In("perceiver")
	d := c.HiddenSize
	headSize := c.HiddenSize / c.Heads
	rotated := min(headSize, max(32, headSize/2))
	m := &Model{
		Config: c,
		mlp: &models.MLP{
			Up:         newLinear(s.In("mlp.0"), c.Input, c.Input, true),
			Down:       newLinear(s.In("mlp.2"), c.Input, c.Rows*d, true),
			Activation: engine.GELU,
		},
		positions: body.Param("pos_emb.weight", weightInit, c.Positions, d),
		rotary:    models.NewRoPE(models.RoPEFrequencies(rotated/2, 10000), [3]int{}),
	}
	for i := range c.CrossLayers {
		m.cross = append(m.cross, newTransformerBlock(body.In("perceive_layers.%d", i), d, true))
	}
	for i := range c.SelfLayers {
		m.self = append(m.self, newTransformerBlock(body.In("layers.%d", i), d, false))
	}
	if c.Rows*d != c.Output {
		m.output = newLinear(s.In("to_features"), c.Rows*d, c.Output, true)
	}
	return m
}

func newTransformerBlock(s models.Source, d int, cross bool) *transformerBlock {
	attention, ff := s.In("0"), s.In("1")
	b := &transformerBlock{
		norm:    models.NewNorm(attention.In("norm"), layerNorm, d),
		output:  newLinear(attention.In("to_out"), d, d, cross),
		mlpNorm: models.NewNorm(ff.In("0"), layerNorm, d),
		mlp: &models.MLP{
			Up:         newLinear(ff.In("1"), d, 4*d, false),
			Down:       newLinear(ff.In("4"), 4*d, d, false),
			Activation: engine.GELU,
		},
	}
	if cross {
		b.contextNorm = models.NewNorm(attention.In("context_norm"), layerNorm, d)
		b.qkv = []*nn.Param{attention.Param("to_q.weight", weightInit, d, d), attention.Param("to_kv.weight", weightInit, 2*d, d)}
	} else {
		b.qkv = []*nn.Param{attention.Param("to_qkv.weight", weightInit, 3*d, d)}
	}
	return b
}

func newLinear(s models.Source, in, out int, bias bool) *models.Linear {
	l := &models.Linear{Weight: s.Param("weight", weightInit, out, in)}
	if bias {
		l.Bias = s.Param("bias", models.Constant(0), out)
	}
	return l
}

// Forward returns a token's features, before the connector's norm, for each row
// of hidden. b assigns the rows of hidden and context to images.
func (m *Model) Forward(hidden, context nn.Value, b *Batch) nn.Value {
	g := hidden.Graph()
	c := m.Config
	x := nn.Add(nn.Reshape(m.mlp.Forward(hidden), c.HiddenSize), nn.Gather(&b.local.positions, g.Param(m.positions)))
	global := nn.Gather(&b.context, nn.Reshape(m.mlp.Forward(context), c.HiddenSize))
	global = nn.Add(global, nn.Gather(&b.global.positions, g.Param(m.positions)))
	cosSin, globalCosSin := g.Input(&b.local.cosSin), g.Input(&b.global.cosSin)

	attention := nn.Attention{HeadSize: c.HiddenSize / c.Heads}
	for i, block := range m.cross {
		u := block.norm.Forward(x)
		keys := &b.cross[i].keys
		attention.Scope = &b.cross[i].mask
		x = block.forward(x, attention, u, cosSin, nn.Gather(keys, block.contextNorm.Forward(global), u), nn.Gather(keys, globalCosSin, cosSin))
	}
	for i, block := range m.self {
		u := block.norm.Forward(x)
		attention.Scope, attention.Layer = &b.self, i
		x = block.forward(x, attention, u, cosSin, u, cosSin)
	}
	x = nn.Reshape(x, c.Rows*c.HiddenSize)
	if m.output != nil {
		x = m.output.Forward(x)
	}
	return x
}

// forward applies attention from queries to keys, and then the MLP, each with a residual on x.
func (b *transformerBlock) forward(x nn.Value, a nn.Attention, queries, queryCosSin, keys, keyCosSin nn.Value) nn.Value {
	var layers []models.Linear
	for _, fused := range b.qkv {
		for row := 0; row < fused.Value.Rows; row += x.Cols() {
			layers = append(layers, models.Linear{Weight: fused.Rows(row, row+x.Cols())})
		}
	}
	q := nn.ApplyPartialRoPE(layers[0].Forward(queries), queryCosSin, a.HeadSize)
	k := nn.ApplyPartialRoPE(layers[1].Forward(keys), keyCosSin, a.HeadSize)
	x = b.output.ForwardResidual(x, nn.Attend(a, q, k, layers[2].Forward(keys)))
	return b.mlp.ForwardResidual(x, b.mlpNorm.Forward(x))
}

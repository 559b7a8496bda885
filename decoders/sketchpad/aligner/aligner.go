// Package aligner is Latent Sketchpad's AlignerNet: a transformer that maps a vision
// tower's latents to the features of a VAE's encoder.
package aligner

import (
	"math"
	"math/rand/v2"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// FirstPosition is the row of the position table for an image's first latent.
const FirstPosition = 2

// A Config describes a [Model].
type Config struct {
	// Each image's input is [Latents, LatentSize], and its output is [Queries, HiddenSize].
	Latents, LatentSize, Queries, HiddenSize int
	// Layers is the layer count of the encoder, and also of the decoder.
	Layers, Heads, IntermediateSize int
	// Positions is the length of the position table.
	Positions int
}

// A Model is an encoder-decoder transformer with learned queries.
type Model struct {
	Config
	Params             []*nn.Param
	queries, positions *nn.Param
	embed              *models.Linear
	encoder, decoder   layerStack
}

type layerStack struct {
	layers []transformerLayer
	norm   *models.Norm
}

// A transformerLayer has norms inside its residual branches as well as before them (Sub-LN).
type transformerLayer struct {
	self, cross        *attentionLayer // cross is nil in the encoder
	mlpNorm, innerNorm *models.Norm
	up, down           *models.Linear
}

type attentionLayer struct {
	norm, innerNorm           *models.Norm // innerNorm is nil in cross-attention
	query, key, value, output *models.Linear
	headSize                  int
}

// New returns the aligner whose tensors are in s, which must not have provided any
// other parameter. As in the authors' checkpoints, "encoder_proj" is the encoder and
// "encoder" is the decoder.
func New(s models.Source, c Config) *Model {
	encoder := s.In("encoder_proj")
	depth := float64(c.Layers)
	a := &Model{
		Config:    c,
		queries:   s.Param("encoder_query", models.Normal(1), c.Queries, c.HiddenSize),
		positions: encoder.Param("embed_positions.weight", models.Normal(1), c.Positions, c.HiddenSize),
		embed:     models.NewLinear(encoder.In("embed_tokens"), c.LatentSize, c.HiddenSize, true),
		encoder:   c.newStack(encoder, math.Sqrt(math.Log(3*depth)*math.Log(2*depth)/3), false),
		decoder:   c.newStack(s.In("encoder"), math.Sqrt(math.Log(3*depth)), true),
	}
	a.Params = s.Params()
	return a
}

// newStack scales the initial weights of each branch by Sub-LN's gain.
func (c Config) newStack(s models.Source, gain float64, cross bool) layerStack {
	stack := layerStack{layers: make([]transformerLayer, c.Layers), norm: newLayerNorm(s.In("layer_norm"), c.HiddenSize)}
	for i := range stack.layers {
		s, l := s.In("layers.%d", i), &stack.layers[i]
		l.self = c.newAttention(s, "self_attn", gain)
		l.self.innerNorm = newLayerNorm(s.In("self_attn.inner_attn_ln"), c.HiddenSize)
		if cross {
			l.cross = c.newAttention(s, "encoder_attn", 1)
		}
		l.mlpNorm = newLayerNorm(s.In("final_layer_norm"), c.HiddenSize)
		l.innerNorm = newLayerNorm(s.In("ffn.ffn_layernorm"), c.IntermediateSize)
		l.up = newScaledLinear(s.In("ffn.fc1"), c.HiddenSize, c.IntermediateSize, gain)
		l.down = newScaledLinear(s.In("ffn.fc2"), c.IntermediateSize, c.HiddenSize, gain)
	}
	return stack
}

func (c Config) newAttention(s models.Source, name string, gain float64) *attentionLayer {
	linear := func(part string, gain float64) *models.Linear {
		return newScaledLinear(s.In("%s.%s_proj", name, part), c.HiddenSize, c.HiddenSize, gain)
	}
	return &attentionLayer{
		norm:  newLayerNorm(s.In("%s_layer_norm", name), c.HiddenSize),
		query: linear("q", 1), key: linear("k", 1), value: linear("v", gain), output: linear("out", gain),
		headSize: c.HiddenSize / c.Heads,
	}
}

func newLayerNorm(s models.Source, size int) *models.Norm {
	return models.NewNorm(s, engine.Norm{Centered: true, Epsilon: 1e-5}, size)
}

func newScaledLinear(s models.Source, in, out int, gain float64) *models.Linear {
	init := func(r *rand.Rand) float64 { return gain * models.FanIn(in)(r) }
	return &models.Linear{Weight: s.Param("weight", init, out, in), Bias: s.Param("bias", init, out)}
}

// InitAttention sets the trainable weights of a new aligner so that each query initially
// attends to one latent of its image. A short training would otherwise
// be spent on finding that alignment.
func (a *Model) InitAttention(m engine.Memory, latent func(query int) int) {
	const attentionGain = 1.5
	for query := range a.Queries {
		row := FirstPosition + latent(query)
		m.Copy(a.queries.Value.Slice(query, query+1), a.positions.Value.Slice(row, row+1))
	}
	identity := engine.NewMatrix(a.HiddenSize, a.HiddenSize)
	for i := range a.HiddenSize {
		identity.Row(i)[i] = attentionGain
	}
	cross := a.decoder.layers[0].cross
	m.Write(cross.query.Weight.Value, identity.Data)
	m.Write(cross.key.Weight.Value, identity.Data)
}

// A Batch holds the attention masks and position indices of a batch of images.
type Batch struct {
	// Queries is the mask for full attention among each image's queries.
	Queries               nn.Scope
	latents, cross        nn.Scope
	positions, queryTable nn.Selection
}

// PackBatch sets b to a batch of imageCount images.
func (a *Model) PackBatch(b *Batch, imageCount int) {
	*b = Batch{}
	for range imageCount {
		b.Queries.Full(a.Queries, a.Queries)
		b.latents.Full(a.Latents, a.Latents)
		b.cross.Full(a.Queries, a.Latents)
		b.positions.Take(0, FirstPosition, a.Latents)
		b.queryTable.Take(0, 0, a.Queries)
	}
}

// Forward returns the features of the images whose latents are given.
func (a *Model) Forward(latents nn.Value, b *Batch) nn.Value {
	g := latents.Graph()
	x := a.embed.ForwardResidual(nn.Gather(&b.positions, g.Param(a.positions)), latents)
	for _, l := range a.encoder.layers {
		x = l.applyMLP(l.self.forward(x, nn.Value{}, &b.latents))
	}
	memory := a.encoder.norm.Forward(x)
	y := nn.Gather(&b.queryTable, g.Param(a.queries))
	for _, l := range a.decoder.layers {
		y = l.self.forward(y, nn.Value{}, &b.Queries)
		y = l.applyMLP(l.cross.forward(y, memory, &b.cross))
	}
	return a.decoder.norm.Forward(y)
}

func (l *transformerLayer) applyMLP(x nn.Value) nn.Value {
	h := nn.Activate(engine.GELU, l.up.Forward(l.mlpNorm.Forward(x)), nn.Value{})
	return l.down.ForwardResidual(x, l.innerNorm.Forward(h))
}

// forward attends to memory or, if that is absent, to x itself.
func (a *attentionLayer) forward(x, memory nn.Value, mask *nn.Scope) nn.Value {
	h := a.norm.Forward(x)
	if !memory.Exists() {
		memory = h
	}
	h = nn.Attend(nn.Attention{HeadSize: a.headSize, Scope: mask}, a.query.Forward(h), a.key.Forward(memory), a.value.Forward(memory))
	if a.innerNorm != nil {
		h = a.innerNorm.Forward(h)
	}
	return a.output.ForwardResidual(x, h)
}

package models

import (
	"maps"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// LanguageConfig describes a decoder-only transformer.
type LanguageConfig struct {
	VocabSize, HiddenSize, Layers, IntermediateSize int
	Heads, KVHeads, HeadSize                        int
	Epsilon                                         float32
	Activation                                      engine.Activation
	QKVBias, OutputBias, MLPBias, QKNorm            bool
	// TiedEmbeddings uses the embedding table as the head.
	TiedEmbeddings bool
	// Frequencies and MRoPEAxes are as for [NewMultiAxisRoPE].
	Frequencies []float32
	MRoPEAxes   []int

	// EmbeddingScale, unless 0, multiplies token embeddings. NormOffset is added to norm weights.
	EmbeddingScale, NormOffset float32
	// ConfigureBlock, if set, modifies each new block. s is the source of that block.
	ConfigureBlock func(block *Block, layer int, s Source)
}

// A LanguageModel maps input embeddings to hidden states and logits.
type LanguageModel struct {
	Config           LanguageConfig
	Embeddings, Head *nn.Param // [vocabulary, hidden]; the same if tied
	Blocks           []*Block
	Norm             *Norm
	// EmbeddingAdapter and HeadAdapter, if set, adapt rows of the two tables. See
	// [NewRowAdapter]. They are the same if the tables are.
	EmbeddingAdapter, HeadAdapter *LoRAAdapter

	ropes []*RoPE // the distinct ones of Blocks
}

// NewLanguageModel returns the model whose tensors are named as transformers names
// those of LlamaForCausalLM.
func NewLanguageModel(s Source, c LanguageConfig) *LanguageModel {
	body := s.In("model")
	m := &LanguageModel{
		Config:     c,
		Embeddings: body.Param("embed_tokens.weight", Normal(1), c.VocabSize, c.HiddenSize),
		Norm:       c.NewNorm(body.In("norm"), c.HiddenSize),
	}
	rope := NewMultiAxisRoPE(c.Frequencies, c.MRoPEAxes)
	for i := range c.Layers {
		layer := body.In("layers.%d", i)
		block := c.newBlock(layer, rope)
		if c.ConfigureBlock != nil {
			c.ConfigureBlock(block, i, layer)
		}
		m.Blocks = append(m.Blocks, block)
		if !slices.Contains(m.ropes, block.RoPE) {
			m.ropes = append(m.ropes, block.RoPE)
		}
	}
	m.Head = m.Embeddings
	if !c.TiedEmbeddings {
		m.Head = NewLinear(s.In("lm_head"), c.HiddenSize, c.VocabSize, false).Weight
	}
	return m
}

// NewNorm returns an RMS norm with the model's epsilon and offset.
func (c LanguageConfig) NewNorm(s Source, size int) *Norm {
	return NewNorm(s, engine.Norm{Epsilon: c.Epsilon, Offset: c.NormOffset}, size)
}

func (c LanguageConfig) newBlock(s Source, rope *RoPE) *Block {
	querySize, kvSize := c.Heads*c.HeadSize, c.KVHeads*c.HeadSize
	b := &Block{
		AttentionNorm: c.NewNorm(s.In("input_layernorm"), c.HiddenSize),
		Query:         NewLinear(s.In("self_attn.q_proj"), c.HiddenSize, querySize, c.QKVBias),
		Key:           NewLinear(s.In("self_attn.k_proj"), c.HiddenSize, kvSize, c.QKVBias),
		Value:         NewLinear(s.In("self_attn.v_proj"), c.HiddenSize, kvSize, c.QKVBias),
		Output:        NewLinear(s.In("self_attn.o_proj"), querySize, c.HiddenSize, c.OutputBias),
		MLPNorm:       c.NewNorm(s.In("post_attention_layernorm"), c.HiddenSize),
		MLP:           NewGatedMLP(s.In("mlp"), c.HiddenSize, c.IntermediateSize, c.Activation, c.MLPBias),
		HeadSize:      c.HeadSize,
		RoPE:          rope,
	}
	if c.QKNorm {
		b.QueryNorm = c.NewNorm(s.In("self_attn.q_norm"), c.HeadSize)
		b.KeyNorm = c.NewNorm(s.In("self_attn.k_norm"), c.HeadSize)
	}
	return b
}

// HiddenSize returns the size of an embedding and of a hidden state.
func (m *LanguageModel) HiddenSize() int { return m.Config.HiddenSize }

// VocabSize returns the row count of the embedding table.
func (m *LanguageModel) VocabSize() int { return m.Embeddings.Value.Rows }

// A Batch describes the sequences of one forward pass. Refill it between the runs of a plan.
type Batch struct {
	Scope nn.Scope
	// OutputRows selects the rows whose hidden states are returned.
	OutputRows nn.Selection
	// Keys is as for [View], in a pass that continues others.
	Keys nn.Selection

	ropeTables []engine.Matrix // one for each of the model's RoPEs
}

// Reset empties b.
func (b *Batch) Reset() {
	b.Scope.Reset()
	b.OutputRows.Reset()
	b.Keys.Reset()
	for i := range b.ropeTables {
		b.ropeTables[i].Reset()
	}
}

// getRoPETable returns the table of m.ropes[i] in b. Graphs hold pointers to the
// tables, so all are allocated at once.
func (m *LanguageModel) getRoPETable(b *Batch, i int) *engine.Matrix {
	if b.ropeTables == nil {
		b.ropeTables = slices.Repeat([]engine.Matrix{{Cols: m.Config.HeadSize}}, len(m.ropes))
	}
	return &b.ropeTables[i]
}

// AppendSequence appends tokens of one sequence to b. A cache, if given, holds the
// sequence's earlier tokens and receives these.
func (m *LanguageModel) AppendSequence(b *Batch, positions []engine.Position, cache *nn.KVCache) {
	b.Scope.Causal(len(positions), cache)
	for i, rope := range m.ropes {
		rope.Append(m.getRoPETable(b, i), positions...)
	}
}

// NewKVCache returns an empty cache for one sequence.
func (m *LanguageModel) NewKVCache(memory engine.Memory) *nn.KVCache {
	return nn.NewKVCache(memory, m.Config.Layers, m.Config.KVHeads*m.Config.HeadSize)
}

// Embed returns the embeddings of the selected tokens.
func (m *LanguageModel) Embed(g *nn.Graph, tokens *nn.Selection) nn.Value {
	x := nn.Gather(tokens, g.Param(m.Embeddings))
	if a := m.EmbeddingAdapter; a != nil {
		x = nn.Add(x, nn.Multiply(nn.Gather(tokens, g.Param(a.Up)), a.Down))
	}
	if m.Config.EmbeddingScale != 0 {
		x = nn.Scale(x, m.Config.EmbeddingScale)
	}
	return x
}

// Forward returns the hidden states of b.OutputRows, after the final norm. x holds
// the embeddings of all b's rows.
func (m *LanguageModel) Forward(x nn.Value, b *Batch) nn.Value {
	return m.ForwardWithPast(x, nil, b, nil)
}

// ForwardWithPast is Forward for one of several passes in a graph, which all use the
// same past. layerInputs[i], of the shape of x, is added to the output of layer i.
func (m *LanguageModel) ForwardWithPast(x nn.Value, layerInputs []nn.Value, b *Batch, past PastKV) nn.Value {
	ropeTables := map[*RoPE]nn.Value{}
	for i, rope := range m.ropes {
		ropeTables[rope] = x.Graph().Input(m.getRoPETable(b, i))
	}
	for i, block := range m.Blocks {
		view := View{Scope: &b.Scope, RoPETable: ropeTables[block.RoPE], Layer: i, Past: past, Keys: &b.Keys}
		if i == len(m.Blocks)-1 {
			view.OutputRows = &b.OutputRows
		}
		x = block.Forward(x, view)
		if i < len(layerInputs) {
			x = nn.Add(view.selectOutputRows(layerInputs[i]), x)
		}
	}
	return m.Norm.Forward(x)
}

// Logits returns the logits of each hidden state.
func (m *LanguageModel) Logits(hidden nn.Value) nn.Value {
	return (&Linear{Weight: m.Head, Adapter: m.HeadAdapter}).Forward(hidden)
}

// Loss adds to the graph the cross-entropy of each hidden state's logits.
func (m *LanguageModel) Loss(hidden nn.Value, labels *nn.Labels) {
	var terms []nn.LogitTerm
	if a := m.HeadAdapter; a != nil {
		terms = append(terms, nn.LogitTerm{X: a.projectDown(hidden), Weight: a.Up})
	}
	nn.CrossEntropy(hidden, m.Head, labels, terms...)
}

// Adapters returns every adapter, by the weight that it modifies.
func (m *LanguageModel) Adapters() map[*nn.Param]*LoRAAdapter {
	adapters := map[*nn.Param]*LoRAAdapter{m.Embeddings: m.EmbeddingAdapter, m.Head: m.HeadAdapter}
	for _, block := range m.Blocks {
		for _, l := range block.Linears() {
			adapters[l.Weight] = l.Adapter
		}
	}
	maps.DeleteFunc(adapters, func(_ *nn.Param, a *LoRAAdapter) bool { return a == nil })
	return adapters
}

package main

import (
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// maxBatchTokens bounds the memory of a forward pass, independently of the image count.
const maxBatchTokens = 2048

// A model is a [plugins.Encoder] and a [plugins.Fingerprinter].
type model struct {
	config     config
	backend    engine.Backend
	checkpoint *models.Folder
	processor  processor
	grid       plugins.Grid

	batch  batch
	plan   *nn.Plan
	hidden nn.Value
}

// A batch is the input of one pass. The plan reads it on every run.
type batch struct {
	patches           engine.Matrix
	tokens, positions nn.Selection
	mask              nn.Scope
}

func loadModel(b engine.Backend, f *models.Folder, size int) (m *model, err error) {
	m = &model{backend: b, checkpoint: f}
	if m.config, err = readConfig(f); err != nil {
		return nil, err
	}
	if m.processor, err = readProcessor(f, m.config.PatchSize, size); err != nil {
		return nil, err
	}
	gridSize := m.processor.outputSize / m.config.PatchSize
	m.grid = plugins.Grid{Rows: gridSize, Cols: gridSize}
	return m, m.compile(models.NewSource(b, f.Weights))
}

// compile builds the forward graph, once for all batches. The weights come from a
// checkpoint, so none needs an initializer.
func (m *model) compile(s models.Source) (err error) {
	embeddings := s.In("embeddings")
	trainedGridSize := m.config.ImageSize / m.config.PatchSize
	class := embeddings.Param("cls_token", nil, 1, 1, m.config.HiddenSize)
	positions := embeddings.Param("position_embeddings", nil, 1, 1+trainedGridSize*trainedGridSize, m.config.HiddenSize)
	projection := &models.Linear{
		Weight: embeddings.Param("patch_embeddings.projection.weight", nil, m.config.HiddenSize, 3, m.config.PatchSize, m.config.PatchSize),
		Bias:   embeddings.Param("patch_embeddings.projection.bias", nil, m.config.HiddenSize),
	}
	blocks := make([]*models.Block, m.config.LayerCount)
	for i := range blocks {
		blocks[i] = m.newBlock(s.In("encoder.layer.%d", i))
	}
	norm := m.newNorm(s.In("layernorm"))
	if err := s.Err(); err != nil {
		return err
	}
	table := m.readParam(positions)
	table.Rows, table.Cols = 1+trainedGridSize*trainedGridSize, m.config.HiddenSize
	m.writeParam(positions, resizePositions(table, trainedGridSize, m.grid.Rows))

	g := nn.NewGraph()
	b := &m.batch
	b.patches.Cols = 3 * m.config.PatchSize * m.config.PatchSize
	x := nn.Gather(&b.tokens, g.Param(class), projection.Forward(g.Input(&b.patches)))
	x = nn.Add(x, nn.Gather(&b.positions, g.Param(positions)))
	for _, block := range blocks {
		x = block.Forward(x, models.View{Scope: &b.mask})
	}
	m.hidden = norm.Forward(x)
	m.plan, err = g.Compile(m.backend, m.hidden)
	return err
}

func (m *model) newBlock(s models.Source) *models.Block {
	attention := s.In("attention.attention")
	hiddenSize := m.config.HiddenSize
	intermediateSize := m.config.MLPRatio * hiddenSize
	b := &models.Block{
		AttentionNorm: m.newNorm(s.In("norm1")),
		Query:         models.NewLinear(attention.In("query"), hiddenSize, hiddenSize, m.config.QKVBias),
		Key:           models.NewLinear(attention.In("key"), hiddenSize, hiddenSize, m.config.QKVBias),
		Value:         models.NewLinear(attention.In("value"), hiddenSize, hiddenSize, m.config.QKVBias),
		Output:        models.NewLinear(s.In("attention.output.dense"), hiddenSize, hiddenSize, true),
		MLPNorm:       m.newNorm(s.In("norm2")),
		MLP: &models.MLP{
			Up:         models.NewLinear(s.In("mlp.fc1"), hiddenSize, intermediateSize, true),
			Down:       models.NewLinear(s.In("mlp.fc2"), intermediateSize, hiddenSize, true),
			Activation: m.config.activation,
		},
		HeadSize: hiddenSize / m.config.HeadCount,
	}
	m.foldScale(b.Output, s.In("layer_scale1"))
	m.foldScale(b.MLP.Down, s.In("layer_scale2"))
	return b
}

func (m *model) newNorm(s models.Source) *models.Norm {
	return models.NewNorm(s, engine.Norm{Centered: true, Epsilon: m.config.Epsilon}, m.config.HiddenSize)
}

// foldScale moves a layer scale into the layer before it, which leaves a plain
// block: λ ⊙ (Wx + b) = (diag(λ) W) x + λ ⊙ b.
func (m *model) foldScale(l *models.Linear, s models.Source) {
	lambda := s.Param("lambda1", nil, m.config.HiddenSize)
	if s.Err() != nil {
		return
	}
	weight, bias := m.readParam(l.Weight), m.readParam(l.Bias)
	for i, scale := range m.readParam(lambda).Data {
		row := weight.Row(i)
		for j := range row {
			row[j] *= scale
		}
		bias.Data[i] *= scale
	}
	m.writeParam(l.Weight, weight)
	m.writeParam(l.Bias, bias)
}

// readParam returns a float32 copy of a parameter.
func (m *model) readParam(p *nn.Param) engine.Matrix {
	values := engine.NewMatrix(p.Value.Rows, p.Value.Cols)
	m.backend.Read(values.Data, p.Value)
	return values
}

// writeParam gives a parameter new memory, since the checkpoint's is read-only.
func (m *model) writeParam(p *nn.Param, values engine.Matrix) {
	p.Value = m.backend.New(values.Rows, values.Cols)
	m.backend.Write(p.Value, values.Data)
}

// Encode returns each image's patch features, and its class token as the summary.
func (m *model) Encode(images []*picture.RGB) (features []plugins.Features, err error) {
	tokenCount := 1 + m.grid.Len()
	for chunk := range slices.Chunk(images, max(1, maxBatchTokens/tokenCount)) {
		b := &m.batch
		*b = batch{patches: b.patches}
		b.patches.Reset()
		for i, p := range chunk {
			b.patches.Append(m.processor.resizeAndCrop(p).Patches(m.config.PatchSize, m.processor.normalization).Data)
			b.tokens.Take(0, 0, 1)
			b.tokens.Take(1, i*m.grid.Len(), m.grid.Len())
			b.positions.Take(0, 0, tokenCount)
			b.mask.Full(tokenCount, tokenCount)
		}
		if err := m.plan.Run(); err != nil {
			return nil, err
		}
		var hidden engine.Matrix
		m.plan.Read(&hidden, m.hidden)
		for index := 0; index < hidden.Rows; index += tokenCount {
			features = append(features, plugins.Features{Tokens: hidden.Slice(index+1, index+tokenCount), Grid: m.grid, Summary: hidden.Row(index)})
		}
	}
	return features, nil
}

// Fingerprint ties cached features to the weights' content.
func (m *model) Fingerprint() (string, error) { return m.checkpoint.Fingerprint() }

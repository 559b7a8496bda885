package models

import (
	"fmt"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
)

// A ViT is a frozen vision transformer for square images of one size, such as that
// of CLIP or SigLIP. It is not safe for concurrent use.
type ViT struct {
	Config    ViTConfig
	Processor *ImageProcessor

	patchEmbedding                    *Linear
	classEmbedding, positionEmbedding *nn.Param // classEmbedding may be nil
	preNorm, postNorm                 *Norm     // either may be nil
	blocks                            []*Block
	head                              *poolingHead // may be nil

	batch           vitBatch
	plan            *nn.Plan
	hidden, summary nn.Value
}

// A vitBatch holds the inputs of one forward pass.
type vitBatch struct {
	pixels                    engine.Matrix
	tokens, positions, probes nn.Selection
	imageMask, poolingMask    nn.Scope
}

// A poolingHead computes SigLIP's summary: a trained probe attends to the patches.
type poolingHead struct {
	probe                     *nn.Param
	query, key, value, output *Linear
	norm                      *Norm
	mlp                       *MLP
}

func (m *ViT) compilePlan(backend engine.Backend) (err error) {
	g := nn.NewGraph()
	b := &m.batch
	b.pixels.Cols = m.patchEmbedding.Weight.Value.Cols

	x := m.patchEmbedding.Forward(g.Input(&b.pixels))
	if m.classEmbedding != nil {
		x = nn.Gather(&b.tokens, x, g.Param(m.classEmbedding))
	}
	x = nn.Add(x, nn.Gather(&b.positions, g.Param(m.positionEmbedding)))
	if m.preNorm != nil {
		x = m.preNorm.Forward(x)
	}
	for _, block := range m.blocks {
		x = block.Forward(x, View{Scope: &b.imageMask})
	}
	if m.postNorm != nil {
		x = m.postNorm.Forward(x)
	}
	m.hidden = x
	outputs := []nn.Value{x}

	if h := m.head; h != nil {
		probes := nn.Gather(&b.probes, g.Param(h.probe))
		attention := nn.Attention{HeadSize: m.Config.HiddenSize / m.Config.Heads, Scope: &b.poolingMask}
		y := h.output.Forward(nn.Attend(attention, h.query.Forward(probes), h.key.Forward(x), h.value.Forward(x)))
		m.summary = h.mlp.ForwardResidual(y, h.norm.Forward(y))
		outputs = append(outputs, m.summary)
	}
	m.plan, err = g.Compile(backend, outputs...)
	return err
}

// Encode returns the features of each image. A class token becomes the summary,
// and is not among the tokens.
func (m *ViT) Encode(images []*picture.RGB) ([]Features, error) {
	side := m.Config.PatchesPerSide()
	length := m.positionEmbedding.Value.Rows
	features := make([]Features, 0, len(images))
	for batch := range slices.Chunk(images, m.BatchSize()) {
		if err := m.runBatch(batch); err != nil {
			return nil, err
		}
		var hidden, summaries engine.Matrix
		m.plan.Read(&hidden, m.hidden)
		if m.head != nil {
			m.plan.Read(&summaries, m.summary)
		}
		for i := range batch {
			end := (i + 1) * length
			f := Features{Tokens: hidden.Slice(end-side*side, end), Rows: side, Cols: side}
			if m.classEmbedding != nil {
				f.Summary = hidden.Row(i * length)
			} else if m.head != nil {
				f.Summary = summaries.Row(i)
			}
			features = append(features, f)
		}
	}
	return features, nil
}

// BatchSize returns the image count of one forward pass.
func (m *ViT) BatchSize() int { return max(1, batchPatches/m.positionEmbedding.Value.Rows) }

func (m *ViT) runBatch(images []*picture.RGB) error {
	length := m.positionEmbedding.Value.Rows
	b := &m.batch
	*b = vitBatch{pixels: b.pixels}
	b.pixels.Reset()
	for _, image := range images {
		image, err := m.ResizeAndCrop(image)
		if err != nil {
			return err
		}
		patches := image.Patches(m.Config.PatchSize, m.Processor.normalization)
		b.tokens.Take(1, 0, 1)
		b.tokens.Take(0, b.pixels.Rows, patches.Rows)
		b.pixels.Append(patches.Data)
		b.positions.Take(0, 0, length)
		b.imageMask.Full(length, length)
		b.probes.Take(0, 0, 1)
		b.poolingMask.Full(1, length)
	}
	return m.plan.Run()
}

// maxAspectRatio bounds the memory of an image that is resized by its short side.
const maxAspectRatio = 200

// ResizeAndCrop returns an image at the model's size, as the processor specifies.
func (m *ViT) ResizeAndCrop(image *picture.RGB) (*picture.RGB, error) {
	size := m.Processor.Size
	if size.ShortestEdge > 0 {
		short := min(image.Width, image.Height)
		if max(image.Width, image.Height) > maxAspectRatio*short {
			return nil, fmt.Errorf("a %d × %d image has one side more than %d times the other", image.Width, image.Height, maxAspectRatio)
		}
		size.Width, size.Height = size.ShortestEdge*image.Width/short, size.ShortestEdge*image.Height/short
	}
	side := m.Config.ImageSize
	return image.Resize(size.Width, size.Height, m.Processor.Filter).Crop((size.Width-side)/2, (size.Height-side)/2, side, side), nil
}

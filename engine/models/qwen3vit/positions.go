package qwen3vit

import (
	"math"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// A positionEmbedding resizes a trained, square table to each image's patch grid:
// bilinearly, with aligned corners.
type positionEmbedding struct {
	memory engine.Memory
	param  *nn.Param
	side   int
	table  engine.Matrix // param in float32, read for the first batch
	batch  engine.Matrix // [patches, hidden]
}

func newPositionEmbedding(memory engine.Memory, s models.Source, c Config) *positionEmbedding {
	return &positionEmbedding{
		memory: memory,
		param:  s.Param("pos_embed.weight", models.Normal(0.1), c.PositionCount, c.ViT.HiddenSize),
		side:   int(math.Sqrt(float64(c.PositionCount))),
		batch:  engine.Matrix{Cols: c.ViT.HiddenSize},
	}
}

// interpolate sets a row of e.batch for each patch.
func (e *positionEmbedding) interpolate(patches []models.PatchPosition) {
	if e.table.Data == nil {
		e.table = engine.NewMatrix(e.param.Value.Rows, e.param.Value.Cols)
		e.memory.Read(e.table.Data, e.param.Value)
	}
	e.batch.Resize(len(patches), e.table.Cols)
	clear(e.batch.Data)
	for i, patch := range patches {
		embedding := e.batch.Row(i)
		for _, y := range e.computeTaps(patch.Row, patch.Rows) {
			for _, x := range e.computeTaps(patch.Col, patch.Cols) {
				weight := y.weight * x.weight
				for j, value := range e.table.Row(y.index*e.side + x.index) {
					embedding[j] += weight * value
				}
			}
		}
	}
}

// A tap is one term of a linear interpolation along an axis of the table.
type tap struct {
	index  int
	weight float32
}

// computeTaps returns the taps for one of length patches along an axis.
func (e *positionEmbedding) computeTaps(index, length int) [2]tap {
	coordinate := float32(index*(e.side-1)) / float32(max(length-1, 1))
	lower := int(coordinate)
	fraction := coordinate - float32(lower)
	return [2]tap{{lower, 1 - fraction}, {min(lower+1, e.side-1), fraction}}
}

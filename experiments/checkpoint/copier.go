package checkpoint

import (
	"fmt"
	"io"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// chunkSize is the most elements that the host buffers between a backend and a file. A
// snapshot is most of a training's memory, so it must not be copied whole.
const chunkSize = 1 << 20

// A Copier transfers tensors between a backend and checkpoint files, in chunks.
type Copier struct {
	Backend engine.Backend
	buffer  engine.Matrix
}

// StreamParam returns a parameter's values as float32.
func (c *Copier) StreamParam(p *nn.Param) weights.Stream {
	return c.StreamTensor(engine.Named{Name: p.Name, Shape: p.Shape}, func(dst []float32, offset int) error {
		c.Backend.Read(dst, p.Value.View(offset, 1, len(dst)))
		return nil
	})
}

// StreamTensor returns a float32 tensor whose elements read supplies, one chunk a call.
func (c *Copier) StreamTensor(t engine.Named, read func(dst []float32, offset int) error) weights.Stream {
	return weights.Stream{Type: engine.F32, Shape: t.Shape, WriteTo: func(w io.Writer) error {
		for offset := 0; offset < t.Len(); offset += chunkSize {
			c.buffer.Resize(1, min(chunkSize, t.Len()-offset))
			if err := read(c.buffer.Data, offset); err != nil {
				return err
			}
			if _, err := w.Write(weights.FromFloat32s(nil, c.buffer.Data).Data); err != nil {
				return err
			}
		}
		return nil
	}}
}

// RestoreParams sets params, which must be writable, to their values in file.
func (c *Copier) RestoreParams(file *weights.Checkpoint, params []*nn.Param) error {
	for _, p := range params {
		if err := c.RestoreTensor(file, engine.Named{Name: p.Name, Shape: p.Shape}, p.Value, 0); err != nil {
			return err
		}
	}
	return nil
}

// RestoreTensor fills dst with the elements of the tensor t in file, from index start.
func (c *Copier) RestoreTensor(file *weights.Checkpoint, t engine.Named, dst engine.Tensor, start int) error {
	stored, err := file.Tensor(t.Name)
	if err != nil {
		return err
	}
	if !slices.Equal(stored.Shape, t.Shape) {
		return fmt.Errorf("tensor %s has shape %v, expected %v", t.Name, stored.Shape, t.Shape)
	}
	elementSize := stored.Type.Size()
	for offset := 0; offset < dst.Len(); offset += chunkSize {
		chunk := dst.View(offset, 1, min(chunkSize, dst.Len()-offset))
		raw := stored.Data[(start+offset)*elementSize:][:chunk.Len()*elementSize]
		c.Backend.Write(chunk, weights.Tensor{Type: stored.Type, Data: raw}.Float32s())
	}
	return nil
}

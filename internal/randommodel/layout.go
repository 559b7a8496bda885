// Package randommodel writes checkpoints of any size, with random bfloat16
// weights, as fast as the disk takes them.
package randommodel

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/weights"
)

// A TransformerSize is the size of a transformer.
type TransformerSize struct{ HiddenSize, IntermediateSize, Layers, Heads int }

// A layout lists a checkpoint's tensors.
type layout []engine.Named

func (l *layout) addTensor(name string, shape ...int) {
	*l = append(*l, engine.Named{Name: name, Shape: shape})
}

// addLayer adds a linear layer, a convolution or a norm.
func (l *layout) addLayer(name string, bias bool, shape ...int) {
	l.addTensor(name+".weight", shape...)
	if bias {
		l.addTensor(name+".bias", shape[0])
	}
}

// generateTensors gives norms ones, and every other tensor its own slice of a block of
// noise that repeats. The block's length is prime, so that rows differ.
func (l layout) generateTensors() map[string]weights.Tensor {
	random := rand.New(rand.NewPCG(1, 1))
	block := make([]float32, 1_000_003)
	longest := 0
	for i := range block {
		block[i] = float32(0.02 * random.NormFloat64())
	}
	for _, t := range l {
		longest = max(longest, t.Len())
	}
	noise := bytes.Repeat(weights.Downcast(engine.BF16, nil, block).Data, longest/len(block)+2)
	tensors := map[string]weights.Tensor{}
	for _, t := range l {
		tensors[t.Name] = weights.Tensor{Type: engine.BF16, Shape: t.Shape, Data: noise[2*random.IntN(len(block)):][:2*t.Len()]}
		if len(t.Shape) == 1 && strings.HasSuffix(t.Name, ".weight") {
			tensors[t.Name] = weights.Downcast(engine.BF16, t.Shape, slices.Repeat([]float32{1}, t.Len()))
		}
	}
	return tensors
}

// write makes a new directory of text files and the layout's tensors.
func (l layout) write(dir string, files map[string]string, tensors map[string]weights.Tensor) error {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	var lazyTensors []weights.LazyTensor
	for _, t := range l {
		tensor := tensors[t.Name]
		lazyTensors = append(lazyTensors, weights.LazyTensor{Name: t.Name, Bytes: len(tensor.Data), Load: func() (weights.Tensor, error) { return tensor, nil }})
	}
	return weights.WriteModelDir(dir, lazyTensors, 4<<30)
}

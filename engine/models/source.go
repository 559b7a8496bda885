// Package models holds network architectures, each written once against
// package nn for training and decoding on any backend.
//
// A constructor asks a [Source] for its weights by name and shape, so the same
// code loads a checkpoint and initializes a new model.
package models

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// A Store holds tensors by name. A [*weights.Checkpoint] is one.
type Store interface {
	Has(name string) bool
	// Tensor's error names the file.
	Tensor(name string) (weights.Tensor, error)
	// Locate returns the file and the name of a tensor that the store has.
	Locate(name string) string
}

// A Source creates parameters whose names have a common prefix. It keeps the first
// error for [Source.Err], and a model built after an error must not be run.
type Source struct {
	prefix string
	seed   *uint64
	state  *sourceState
}

// sourceState is common to all the sources derived from one [NewSource].
type sourceState struct {
	memory engine.Memory
	stores []Store
	params []*nn.Param
	err    error
}

// NewSource returns a source that takes each tensor from the first store that
// has it. Matrices stay memory-mapped, in their stored type.
func NewSource(m engine.Memory, stores ...Store) Source {
	return Source{state: &sourceState{memory: m, stores: stores}}
}

// Seeded returns a source that initializes the tensors that no store has. A new tensor
// depends on the seed and its name alone.
func (s Source) Seeded(seed uint64) Source {
	s.seed = &seed
	return s
}

// In returns the source of the module with the given name.
func (s Source) In(format string, args ...any) Source {
	s.prefix += fmt.Sprintf(format, args...) + "."
	return s
}

// Has reports whether a store has the named tensor.
func (s Source) Has(name string) bool {
	return slices.ContainsFunc(s.state.stores, func(store Store) bool { return store.Has(s.prefix + name) })
}

// FindModule returns the source of the first of modules that has the named tensor,
// or else s if that has it, or else the source of modules[0].
func (s Source) FindModule(tensor string, modules ...string) Source {
	for _, module := range modules {
		if in := s.In("%s", module); in.Has(tensor) {
			return in
		}
	}
	if s.Has(tensor) {
		return s
	}
	return s.In("%s", modules[0])
}

// Params returns every parameter created so far, under any prefix.
func (s Source) Params() []*nn.Param { return s.state.params }

// Err returns the first error, under any prefix.
func (s Source) Err() error { return s.state.err }

// Param returns the named parameter.
func (s Source) Param(name string, init Initializer, shape ...int) *nn.Param {
	p := &nn.Param{Name: s.prefix + name, Shape: shape}
	p.Value.Rows, p.Value.Cols = 1, countElements(shape)
	if len(shape) > 1 {
		p.Value.Rows, p.Value.Cols = shape[0], countElements(shape[1:])
	}
	if s.state.err == nil {
		s.state.err = s.loadValue(p, init)
	}
	s.state.params = append(s.state.params, p)
	return p
}

func (s Source) loadValue(p *nn.Param, init Initializer) error {
	t, err := s.findTensor(p, init)
	if err != nil {
		return err
	}
	if p.Value.Rows == 1 { // kernels read biases and norm weights as float32
		t = weights.FromFloat32s(t.Shape, t.Float32s())
	}
	p.Value = s.state.memory.Wrap(t.Type, p.Value.Rows, p.Value.Cols, t.Data)
	return nil
}

func (s Source) findTensor(p *nn.Param, init Initializer) (weights.Tensor, error) {
	for i, store := range s.state.stores {
		if store.Has(p.Name) || s.seed == nil && i == len(s.state.stores)-1 {
			t, err := store.Tensor(p.Name)
			if err == nil && !slices.Equal(t.Shape, p.Shape) {
				err = fmt.Errorf("%s has shape %v, but the config requires %v", store.Locate(p.Name), t.Shape, p.Shape)
			}
			return t, err
		}
	}
	if s.seed == nil {
		return weights.Tensor{}, errors.New("no weights to load " + p.Name + " from")
	}
	name := fnv.New64a()
	name.Write([]byte(p.Name))
	random := rand.New(rand.NewPCG(*s.seed, name.Sum64()))
	values := make([]float32, countElements(p.Shape))
	for i := range values {
		values[i] = float32(init(random))
	}
	return weights.FromFloat32s(p.Shape, values), nil
}

func countElements(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// An Initializer samples one element of a new parameter.
type Initializer func(*rand.Rand) float64

// Constant gives every element the same value.
func Constant(value float64) Initializer { return func(*rand.Rand) float64 { return value } }

// Normal samples from a normal distribution with mean 0.
func Normal(stdDev float64) Initializer {
	return func(r *rand.Rand) float64 { return stdDev * r.NormFloat64() }
}

// FanIn samples uniformly within ±1/√inputSize, as PyTorch does for linear layers.
func FanIn(inputSize int) Initializer {
	return func(r *rand.Rand) float64 { return (2*r.Float64() - 1) / math.Sqrt(float64(inputSize)) }
}

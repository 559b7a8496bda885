package core

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/plugins"
)

// A Part is the host's copy of a decoder's trainable part. The plugin computes
// with the weights that were last pushed to it.
type Part struct {
	plugins.Part
	Backend engine.Backend
	// Params are named "<part>.<tensor>".
	Params []*nn.Param
	// Buffers holds each parameter's values or gradients in transfer, as views of flat.
	Buffers []engine.Matrix
	flat    []float32
}

// NewPart copies the plugin's current weights.
func NewPart(b engine.Backend, remote plugins.Part) (*Part, error) {
	size := 0
	for _, t := range remote.Weights.Tensors() {
		size += t.Len()
	}
	p := &Part{Part: remote, Backend: b, flat: make([]float32, size)}
	if err := remote.Weights.Export(p.flat); err != nil {
		return nil, err
	}
	rest := p.flat
	for _, t := range remote.Weights.Tensors() {
		param := &nn.Param{Name: remote.Name + "." + t.Name, Shape: t.Shape, Value: b.New(1, t.Len())}
		b.Write(param.Value, rest)
		p.Params = append(p.Params, param)
		p.Buffers = append(p.Buffers, asRow(rest[:t.Len()]))
		rest = rest[t.Len():]
	}
	return p, nil
}

// PushWeights sends the host's values to the plugin. Trainers call it after every step.
func (p *Part) PushWeights() error {
	for i, param := range p.Params {
		p.Backend.Read(p.Buffers[i].Data, param.Value)
	}
	return p.Weights.Import(p.flat)
}

// PullGradients moves the plugin's gradients to Buffers.
func (p *Part) PullGradients() error { return p.Weights.TakeGradients(p.flat) }

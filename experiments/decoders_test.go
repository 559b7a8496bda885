package experiments

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// imageDecoderPlugin is the smallest decoder that generates images: its head predicts one
// trainable row, and its renderer is trained to a brightness.
var imageDecoderPlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindDecoder, Name: "imager", Version: "1", Options: []plugins.Option{
		{Name: "renderer_size", Default: 1}, {Name: "cue", Default: "</actions>", DecodingOnly: true},
	}},
	New: func(o plugins.Options) (any, error) {
		return &imageDecoder{cue: o.String("cue"), renderer: newVectorWeights(o.Int("renderer_size"))}, nil
	},
}

var sketchGrid = plugins.Grid{Rows: 2, Cols: 2}

type vectorWeights struct{ values, grads []float32 }

func newVectorWeights(n int) *vectorWeights {
	return &vectorWeights{make([]float32, n), make([]float32, n)}
}

func (v *vectorWeights) Tensors() []engine.Named {
	return []engine.Named{{Name: "w", Shape: []int{len(v.values)}}}
}
func (v *vectorWeights) Export(dst []float32) error { copy(dst, v.values); return nil }
func (v *vectorWeights) Import(src []float32) error { copy(v.values, src); return nil }

func (v *vectorWeights) TakeGradients(dst []float32) error {
	copy(dst, v.grads)
	clear(v.grads)
	return nil
}

type imageDecoder struct {
	cue            string
	head, renderer *vectorWeights
	trainsHead     bool
	lastBatch      plugins.HeadBatch
	stepCount      int
}

func (p *imageDecoder) Method() plugins.Method {
	return plugins.Method{
		Markers:  []string{plugins.PictureStart, plugins.PictureToken, plugins.PictureEnd},
		Triggers: []string{plugins.PictureStart}, Cues: []string{p.cue},
		Targets: plugins.Targets{Origin: plugins.InConnector, Tokens: sketchGrid.Len(), Grid: sketchGrid},
		Parts:   []string{"head", "renderer"}, Tasks: []string{"renderer"}, LossWeight: 1,
	}
}

func (p *imageDecoder) Parts(s plugins.Setup) ([]plugins.Part, error) {
	p.head = newVectorWeights(s.FeatureWidth)
	p.trainsHead = slices.Contains(s.Training, "head")
	for i := range p.head.values {
		p.head.values[i] = float32(i % 3)
	}
	return []plugins.Part{{Name: "head", Weights: p.head, Head: p}, {Name: "renderer", Weights: p.renderer, Task: p, NeedsLatents: true}}, nil
}

func (p *imageDecoder) Layout(markers []int32, samples []plugins.Sample) (responses []plugins.Sequence, err error) {
	for _, s := range samples {
		var sketch plugins.Segment = &plugins.Picture{Redraws: int(s.Seed % 3), Placeholder: markers[1]}
		if p.trainsHead {
			sketch = &plugins.Span{Steps: sketchGrid.Len(), Feed: plugins.FeedTarget, Grid: sketchGrid, Placeholder: markers[1]}
		}
		responses = append(responses, plugins.Sequence{
			&plugins.Text{Plain: "<actions>go forward</actions>", Supervised: !p.trainsHead}, &plugins.Text{IDs: markers[:1]}, sketch,
		})
	}
	return responses, nil
}

func (p *imageDecoder) Step(markers []int32, states []plugins.State) (actions []plugins.Action, err error) {
	for _, s := range states {
		action := plugins.Action{Token: markers[1], Input: p.head.values}
		if s.Close || s.Latents == sketchGrid.Len() {
			action = plugins.Action{Token: markers[2], End: true}
		}
		actions = append(actions, action)
	}
	return actions, nil
}

func (p *imageDecoder) Forward(b plugins.HeadBatch) (engine.Matrix, error) {
	p.lastBatch = b
	return engine.Matrix{Rows: b.Hidden.Rows, Cols: len(p.head.values), Data: slices.Repeat(p.head.values, b.Hidden.Rows)}, nil
}

func (p *imageDecoder) Backward(grad engine.Matrix) (hidden, context engine.Matrix, err error) {
	for i, g := range grad.Data {
		p.head.grads[i%grad.Cols] += g
	}
	hiddenSize := p.lastBatch.Hidden.Cols
	return engine.NewMatrix(grad.Rows, hiddenSize), engine.NewMatrix(p.lastBatch.Context.Rows, hiddenSize), nil
}

func (p *imageDecoder) Examples(_ uint64, candidates []*picture.RGB) ([]*picture.RGB, error) {
	return candidates, nil
}

// Learn pulls the brightness towards 1, and fails as the loss "failing" does.
func (p *imageDecoder) Learn(e plugins.Examples) (map[string]float64, error) {
	p.stepCount++
	if strconv.Itoa(p.stepCount-1) == os.Getenv(failAfterVariable) {
		return nil, errors.New("injected failure")
	}
	if len(e.Latents) != len(e.Pictures) || e.Latents[0].Rows != sketchGrid.Len() {
		return nil, errors.New("the latents do not match the images")
	}
	residual := p.renderer.values[0] - 1 - float32(e.Seed%8)/64
	p.renderer.grads[0] += 2 * residual
	return map[string]float64{"brightness": float64(residual * residual)}, nil
}

// Render shows the renderer's brightness in red, and the first latent in green.
func (p *imageDecoder) Render(latents []engine.Matrix) (images []*picture.RGB, err error) {
	for _, m := range latents {
		pixel := []uint8{uint8(100 * p.renderer.values[0]), uint8(128 + 20*m.Data[0]), 0}
		images = append(images, &picture.RGB{Width: 8, Height: 8, Pix: slices.Repeat(pixel, 64)})
	}
	return images, nil
}

// towerDecoderPlugin trains two latents on targets from the tower, or else through the text loss.
var towerDecoderPlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindDecoder, Name: "tower", Version: "1", Options: []plugins.Option{{Name: "free", Default: false}}},
	New: func(o plugins.Options) (any, error) {
		fmt.Fprintln(os.Stderr, "decoder started")
		return towerDecoder{o.Bool("free")}, nil
	},
}

type towerDecoder struct{ free bool }

func (d towerDecoder) Method() plugins.Method {
	m := plugins.Method{Markers: []string{"<span>", "</span>"}, Triggers: []string{"<span>"}}
	if !d.free {
		m.Targets = plugins.Targets{Origin: plugins.FromTower, Tokens: 2}
	}
	return m
}

func (d towerDecoder) Layout(markers []int32, samples []plugins.Sample) (responses []plugins.Sequence, err error) {
	span := &plugins.Span{Steps: 2, Feed: plugins.FeedTarget}
	if d.free {
		span.Feed, span.Sketch = plugins.FeedThrough, plugins.NoSketch
	}
	for _, s := range samples {
		responses = append(responses, plugins.Sequence{&plugins.Text{IDs: markers[:1], Supervised: true}, span, &plugins.Text{Plain: s.Answer, Supervised: true}})
	}
	return responses, nil
}

func (towerDecoder) Step(markers []int32, states []plugins.State) (actions []plugins.Action, err error) {
	for _, s := range states {
		action := plugins.Action{Token: markers[1], End: s.Close || s.Latents == 2}
		if !action.End {
			action.Input = s.Hidden
		}
		actions = append(actions, action)
	}
	return actions, nil
}

// Package sketchpad is the decoder of Latent Sketchpad (arXiv 2510.24514). After
// a cue, a vision head generates an image in the connector's space, token by token,
// and the language model reads it like any other image. Package render decodes those
// latents to pixels.
package sketchpad

import (
	"slices"

	"sketchlab/decoders/sketchpad/perceiver"
	"sketchlab/decoders/sketchpad/render"
	"sketchlab/engine"
	"sketchlab/engine/device"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// Indices of the special tokens, which are the backbone's own image tokens.
const (
	start = iota
	placeholder
	end
)

var specialTokens = []string{start: plugins.PictureStart, placeholder: plugins.PictureToken, end: plugins.PictureEnd}

const headPart = "head"

// A decoder has only its options and its layout until Parts is called.
type decoder struct {
	options   plugins.Options
	layout    layout
	generator *headGenerator
	renderer  *render.Decoder
}

func (d *decoder) Method() plugins.Method {
	tasks := render.PartNames(d.options)
	m := plugins.Method{
		Markers: specialTokens,
		Targets: plugins.Targets{Origin: plugins.InConnector, Tokens: d.layout.grid.Len(), Grid: d.layout.grid, Projected: d.options.Bool("projected")},
		Parts:   append([]string{headPart}, tasks...),
		Tasks:   tasks,
		Loss:    "l1", LossWeight: 1,
	}
	if d.options.Bool("draw") {
		m.Triggers, m.Cues = []string{specialTokens[start]}, []string{d.options.String("cue")}
	}
	return m
}

func (d *decoder) Fingerprint() (string, error) { return render.Fingerprint(d.options) }

func (d *decoder) Parts(setup plugins.Setup) ([]plugins.Part, error) {
	parts := d.Method().Parts
	d.layout.trainsHead = slices.Contains(setup.Training, headPart)
	d.layout.trainsBackbone = !d.layout.trainsHead || slices.ContainsFunc(setup.Training, func(name string) bool { return !slices.Contains(parts, name) })

	config, err := buildHeadConfig(d.options, setup, d.layout.grid)
	if err != nil {
		return nil, err
	}
	backend, err := device.OfHost()
	if err != nil {
		return nil, err
	}
	source := models.NewSource(backend).Seeded(setup.Seed)
	model := perceiver.New(source, config)
	weights := nn.NewArena(backend, source.Params())
	head, err := newHead(backend, model)
	if err != nil {
		return nil, err
	}
	if d.generator, err = newHeadGenerator(backend, model); err != nil {
		return nil, err
	}
	if d.renderer, err = render.New(backend, d.options, setup, d.layout.grid); err != nil {
		return nil, err
	}
	return append([]plugins.Part{{Name: headPart, Weights: weights, Head: head}}, d.renderer.Parts()...), nil
}

func (d *decoder) Layout(specialTokenIDs []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	responses := make([]plugins.Sequence, len(samples))
	for i, sample := range samples {
		responses[i] = d.layout.buildResponse(specialTokenIDs, sample)
	}
	return responses, nil
}

// Step gives every sketch exactly one step for each token of the grid.
func (d *decoder) Step(specialTokenIDs []int32, states []plugins.State) ([]plugins.Action, error) {
	isFinished := func(s plugins.State) bool { return s.Close || s.Latents >= d.layout.grid.Len() }
	features, err := d.generator.predictFeatures(slices.DeleteFunc(slices.Clone(states), isFinished))
	if err != nil {
		return nil, err
	}
	actions := make([]plugins.Action, len(states))
	for i, s := range states {
		if isFinished(s) {
			actions[i] = plugins.Action{Token: specialTokenIDs[end], End: true}
		} else {
			actions[i] = plugins.Action{Token: specialTokenIDs[placeholder], Input: features[0]}
			features = features[1:]
		}
	}
	return actions, nil
}

func (d *decoder) Render(latents []engine.Matrix) ([]*picture.RGB, error) {
	return d.renderer.Render(latents)
}

package plugins

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/plugins/wire"
)

// A servedPart is a part with the memory that it shares with the host.
type servedPart struct {
	part   Part
	shared wire.Mapping
}

func (s *server) handleSetup(call *wire.Setup, send sendFunc) error {
	learner, ok := s.decoder.(Learner)
	if !ok {
		return fmt.Errorf("the method declares parts, but %T does not implement plugins.Learner", s.decoder)
	}
	parts, err := learner.Parts(Setup{
		Width: int(call.Width), FeatureWidth: int(call.FeatureWidth), LatentWidth: int(call.LatentWidth),
		Seed: call.Seed, Training: call.Training,
	})
	if err != nil {
		return err
	}
	response := &wire.Parts{Parts: make([]*wire.Part, len(parts))}
	for i, part := range parts {
		if response.Parts[i], err = s.mapWeights(part); err != nil {
			return fmt.Errorf("part %s: %w", part.Name, err)
		}
	}
	return send(&wire.Reply{Result: &wire.Reply_Parts{Parts: response}})
}

// mapWeights exports a part's weights to a file that the host can memory-map.
func (s *server) mapWeights(part Part) (w *wire.Part, err error) {
	w = &wire.Part{Name: part.Name, Head: part.Head != nil, Task: part.Task != nil, NeedsLatents: part.NeedsLatents, Divisible: part.Divisible}
	weightCount := 0
	if part.Weights != nil {
		for _, t := range part.Weights.Tensors() {
			tensor := &wire.Part_Tensor{Name: t.Name}
			for _, size := range t.Shape {
				tensor.Shape = append(tensor.Shape, int32(size))
			}
			w.Tensors = append(w.Tensors, tensor)
			weightCount += t.Len()
		}
	}
	if weightCount < 1 {
		return w, nil // the host rejects a part without weights
	}
	served := servedPart{part: part}
	if served.shared, w.File, err = wire.NewMapping(s.dir, weightCount); err != nil {
		return nil, err
	}
	s.parts = append(s.parts, served)
	return w, part.Weights.Export(served.shared.Values)
}

func (p servedPart) handleLoad(send sendFunc) error {
	if err := p.part.Weights.Import(p.shared.Values); err != nil {
		return err
	}
	return send(&wire.Reply{Result: &wire.Reply_Loaded{Loaded: &wire.Loaded{}}})
}

func (p servedPart) handleForward(call *wire.Forward, send sendFunc) error {
	batch := HeadBatch{Hidden: call.Hidden.ToEngine(), Context: call.Context.ToEngine(), Training: call.Training}
	for _, span := range call.Spans {
		context := engine.Range{Start: int(span.ContextStart), End: int(span.ContextEnd)}
		batch.Spans = append(batch.Spans, HeadSpan{Steps: int(span.Steps), Context: context, Seed: span.Seed})
	}
	predicted, err := p.part.Head.Forward(batch)
	if err != nil {
		return err
	}
	return send(&wire.Reply{Result: &wire.Reply_Predicted{Predicted: wire.NewMatrix(predicted)}})
}

func (p servedPart) handleBackward(call *wire.Backward, send sendFunc) error {
	hidden, context, err := p.part.Head.Backward(call.Gradient.ToEngine())
	if err != nil {
		return err
	}
	if err := p.part.Weights.TakeGradients(p.shared.Gradients); err != nil {
		return err
	}
	response := &wire.Gradients{Hidden: wire.NewMatrix(hidden), Context: wire.NewMatrix(context)}
	return send(&wire.Reply{Result: &wire.Reply_Gradients{Gradients: response}})
}

func (p servedPart) handleOffer(call *wire.Offer, send sendFunc) error {
	images, err := p.part.Task.Examples(call.Seed, wire.ToEngineImages(call.Pictures))
	if err != nil {
		return err
	}
	return send(&wire.Reply{Result: &wire.Reply_Examples{Examples: &wire.Pictures{Pictures: wire.NewPictures(images)}}})
}

func (p servedPart) handleLearn(call *wire.Learn, send sendFunc) error {
	terms, err := p.part.Task.Learn(Examples{
		Pictures: wire.ToEngineImages(call.Pictures), Share: engine.Range{Start: int(call.ShareStart), End: int(call.ShareEnd)},
		Latents: wire.ToEngineMatrices(call.Latents), Seed: call.Seed,
	})
	if err != nil {
		return err
	}
	if err := p.part.Weights.TakeGradients(p.shared.Gradients); err != nil {
		return err
	}
	return send(&wire.Reply{Result: &wire.Reply_Terms{Terms: &wire.Terms{Terms: terms}}})
}

func (s *server) handleRender(call *wire.Render, send sendFunc) error {
	images, err := s.decoder.(Renderer).Render(wire.ToEngineMatrices(call.Latents))
	if err != nil {
		return err
	}
	return send(&wire.Reply{Result: &wire.Reply_Rendered{Rendered: &wire.Pictures{Pictures: wire.NewPictures(images)}}})
}

package registry

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// A remoteHead is a part's [plugins.Head].
type remoteHead struct{ part *part }

// Forward implements [plugins.Head].
func (h remoteHead) Forward(batch plugins.HeadBatch) (predicted engine.Matrix, err error) {
	call := &wire.Forward{Part: h.part.index, Hidden: wire.NewMatrix(batch.Hidden), Context: wire.NewMatrix(batch.Context), Training: batch.Training}
	for _, s := range batch.Spans {
		span := &wire.Forward_Span{Steps: int32(s.Steps), ContextStart: int32(s.Context.Start), ContextEnd: int32(s.Context.End), Seed: s.Seed}
		call.Spans = append(call.Spans, span)
	}
	err = h.part.runLocked(func() error {
		h.part.pendingForward = nil
		return h.part.call(newForwardRequest(call), func(response *wire.Reply) (err error) {
			if predicted, err = parseMatrix(response.GetPredicted(), batch.Hidden.Rows, int(h.part.decoder.setup.FeatureWidth)); err != nil {
				return fmt.Errorf("head output: %w", err)
			}
			if !areFinite(predicted.Data) && h.part.hasFiniteInputs(batch.Hidden, batch.Context) {
				return fmt.Errorf("head output is %w, although the weights and arguments are finite", ErrNotFinite)
			}
			h.part.pendingForward = proto.CloneOf(call)
			return nil
		})
	})
	return predicted, err
}

func newForwardRequest(call *wire.Forward) *wire.Request {
	return &wire.Request{Call: &wire.Request_Forward{Forward: call}}
}

// Backward implements [plugins.Head].
func (h remoteHead) Backward(grad engine.Matrix) (hidden, context engine.Matrix, err error) {
	request := &wire.Request{Call: &wire.Request_Backward{Backward: &wire.Backward{Part: h.part.index, Gradient: wire.NewMatrix(grad)}}}
	err = h.part.runLocked(func() error {
		if h.part.pendingForward == nil {
			return h.part.decoder.instance.program.wrapError(errors.New("a head's Backward must follow a Forward"))
		}
		forwardHidden, forwardContext := h.part.pendingForward.Hidden.ToEngine(), h.part.pendingForward.Context.ToEngine()
		h.part.saveGradients()
		return h.part.call(request, func(response *wire.Reply) (err error) {
			if hidden, err = parseMatrix(response.GetGradients().GetHidden(), forwardHidden.Rows, forwardHidden.Cols); err != nil {
				return fmt.Errorf("gradient of the hidden states: %w", err)
			}
			if context, err = parseMatrix(response.GetGradients().GetContext(), forwardContext.Rows, forwardContext.Cols); err != nil {
				return fmt.Errorf("gradient of the context: %w", err)
			}
			if !areFinite(hidden.Data, context.Data, h.part.shared.Gradients) && h.part.hasFiniteInputs(grad, forwardHidden, forwardContext) {
				return fmt.Errorf("a gradient is %w, although the weights and arguments are finite", ErrNotFinite)
			}
			h.part.hasSharedGradients = true
			h.part.pendingForward = nil
			return nil
		})
	})
	return hidden, context, err
}

// hasFiniteInputs reports whether the part's weights and arguments are finite. If not, the
// model has diverged, which the trainer reports.
func (p *part) hasFiniteInputs(arguments ...engine.Matrix) bool {
	return areFinite(p.shared.Values) && !slices.ContainsFunc(arguments, func(m engine.Matrix) bool { return !areFinite(m.Data) })
}

// A remoteTask is a part's [plugins.Task].
type remoteTask struct{ part *part }

// Examples implements [plugins.Task].
func (t remoteTask) Examples(seed uint64, offered []*picture.RGB) (examples []*picture.RGB, err error) {
	call := &wire.Offer{Part: t.part.index, Seed: seed, Pictures: wire.NewPictures(offered)}
	err = t.part.runLocked(func() error {
		return t.part.call(&wire.Request{Call: &wire.Request_Offer{Offer: call}}, func(response *wire.Reply) (err error) {
			examples, err = parseImages(response.GetExamples(), len(offered))
			return err
		})
	})
	return examples, err
}

// Learn implements [plugins.Task].
func (t remoteTask) Learn(e plugins.Examples) (terms map[string]float64, err error) {
	call := &wire.Learn{Part: t.part.index, Seed: e.Seed, Pictures: wire.NewPictures(e.Pictures), Latents: wire.NewMatrices(e.Latents)}
	call.ShareStart, call.ShareEnd = int32(e.Share.Start), int32(e.Share.End)
	err = t.part.runLocked(func() error {
		t.part.saveGradients()
		return t.part.call(&wire.Request{Call: &wire.Request_Learn{Learn: call}}, func(response *wire.Reply) error {
			if terms = response.GetTerms().GetTerms(); len(terms) == 0 {
				return errors.New("task returned no loss terms")
			}
			allFinite := areFinite(t.part.shared.Gradients)
			for _, term := range terms {
				allFinite = allFinite && isFinite(term)
			}
			if !allFinite && t.part.hasFiniteInputs(e.Latents...) {
				return fmt.Errorf("the loss or a gradient is %w, although the weights and examples are finite", ErrNotFinite)
			}
			t.part.hasSharedGradients = true
			return nil
		})
	})
	return terms, err
}

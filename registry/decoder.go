package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// A Decoder is a running [plugins.Decoder], [plugins.Learner] and
// [plugins.Renderer]. It is safe for concurrent use, but a decoder with parts
// has one set of open spans.
type Decoder struct {
	*instance
	method    plugins.Method
	canRender bool

	// The state that a restart restores for a decoder with parts, guarded by instance.mu.
	setup *wire.Setup
	parts []*part
	spans spanHistory
}

// StartDecoder starts a decoder. It runs until it is closed or ctx ends.
func (r *Registry) StartDecoder(ctx context.Context, spec Spec) (*Decoder, error) {
	p, configured, err := r.startInstance(ctx, plugins.KindDecoder, spec)
	if err != nil {
		return nil, err
	}
	d := &Decoder{instance: p, method: parseMethod(configured.GetMethod()), canRender: configured.GetRenders()}
	if err := checkMethod(d.method); err != nil {
		p.Close()
		return nil, p.program.wrapError(fmt.Errorf("invalid method: %w", err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restoreState = d.replayState
	p.releaseState = d.clearState
	return d, nil
}

func parseMethod(w *wire.Method) plugins.Method {
	return plugins.Method{
		Markers: w.GetMarkers(), Triggers: w.GetTriggers(), Cues: w.GetCues(), Parts: w.GetParts(),
		Tasks: w.GetTasks(), Loss: w.GetLoss(), LossWeight: w.GetLossWeight(),
		Targets: plugins.Targets{
			Origin: plugins.Origin(w.GetOrigin()), Tokens: int(w.GetTargetTokens()), Grid: parseGrid(w.GetGrid()),
			Projected: w.GetProjected(), Standardize: w.GetStandardize(), FrozenProjector: w.GetFrozenProjector(),
		},
	}
}

func checkMethod(m plugins.Method) error {
	switch t := m.Targets; {
	case slices.Contains(slices.Concat(m.Markers, m.Triggers, m.Cues, m.Parts), ""):
		return errors.New("markers, triggers, cues and parts must not contain an empty string")
	case len(m.Cues) > 0 && len(m.Triggers) == 0:
		return fmt.Errorf("cues=%q require a trigger", m.Cues)
	case len(slices.Compact(slices.Sorted(slices.Values(m.Parts)))) < len(m.Parts):
		return fmt.Errorf("parts=%q contains a duplicate", m.Parts)
	case slices.ContainsFunc(m.Tasks, func(task string) bool { return !slices.Contains(m.Parts, task) }):
		return fmt.Errorf("tasks=%q must be a subset of parts=%q", m.Tasks, m.Parts)
	case m.LossWeight < 0 || !isFinite(m.LossWeight):
		return fmt.Errorf("loss weight=%g; must be finite and >= 0", m.LossWeight)
	case t.Tokens < 0:
		return fmt.Errorf("target tokens=%d; must be >= 0", t.Tokens)
	case wire.Origin_name[int32(t.Origin)] == "":
		return fmt.Errorf("unknown target origin %d", t.Origin)
	case t.Origin == plugins.InConnector && (t.Grid.Rows < 1 || t.Grid.Cols < 1 || t.Grid.Len() != t.Tokens):
		return fmt.Errorf("target tokens=%d must equal the size of a nonempty grid, got %d×%d", t.Tokens, t.Grid.Rows, t.Grid.Cols)
	case t.Origin == plugins.InConnector && len(m.Parts) == 0:
		return errors.New("targets in the connector require a part with a head")
	}
	return nil
}

// Method implements [plugins.Decoder], without a call.
func (d *Decoder) Method() plugins.Method { return d.method }

// Step implements [plugins.Decoder]. It never splits a batch, since that would
// end the spans that were left out.
func (d *Decoder) Step(specialIDs []int32, states []plugins.State) ([]plugins.Action, error) {
	call := &wire.Step{Markers: specialIDs, States: make([]*wire.State, len(states))}
	for i, s := range states {
		call.States[i] = &wire.State{Stream: int64(s.Stream), Latents: int32(s.Latents), Hidden: wire.AsBytes(s.Hidden), Token: s.Token, Close: s.Close}
		if s.Context.Cols > 0 {
			call.States[i].Context = wire.NewMatrix(s.Context)
		}
	}
	d.instance.mu.Lock()
	defer d.instance.mu.Unlock()
	if len(d.method.Parts) > 0 && d.setup == nil {
		return nil, d.instance.program.wrapError(errors.New("cannot decode before its parts are set up"))
	}
	actions := make([]plugins.Action, len(states))
	err := d.instance.callLocked(newStepRequest(call), func(response *wire.Reply) (err error) {
		messages := response.GetActions().GetActions()
		if len(messages) != len(states) {
			return fmt.Errorf("returned %d actions, expected %d", len(messages), len(states))
		}
		for i, w := range messages {
			if actions[i], err = d.parseAction(w, states[i]); err != nil {
				return fmt.Errorf("invalid action after %d latents: %w", states[i].Latents, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if d.setup != nil {
		d.spans.recordStep(call, actions)
	}
	return actions, nil
}

func newStepRequest(call *wire.Step) *wire.Request {
	return &wire.Request{Call: &wire.Request_Step{Step: call}}
}

func (d *Decoder) parseAction(w *wire.Action, s plugins.State) (plugins.Action, error) {
	a := plugins.Action{Token: w.Token, End: w.End, Forced: w.Forced, Input: wire.AsFloats(w.Input), MayEnd: w.MayEnd, Repeat: int(w.Repeat)}
	inputSize, sizeName := len(s.Hidden), "hidden size"
	if d.method.Targets.Origin == plugins.InConnector {
		inputSize, sizeName = int(d.setup.FeatureWidth), "feature size"
	}
	switch {
	case a.Token < 0:
		return a, fmt.Errorf("token=%d; must be >= 0", a.Token)
	case s.Close && !a.End:
		return a, errors.New("end=false, but the state has close=true")
	case a.Repeat < 0:
		return a, fmt.Errorf("repeat=%d; must be >= 0", a.Repeat)
	case a.Repeat > 0 && (a.End || a.Input != nil && d.method.Targets.Origin == plugins.InConnector):
		return a, fmt.Errorf("repeat=%d; must be 0 if the action ends the span or its input is image features", a.Repeat)
	case a.Input != nil && len(a.Input) != inputSize:
		return a, fmt.Errorf("input has %d values, expected the %s, %d", len(a.Input), sizeName, inputSize)
	case !areFinite(a.Input) && areFinite(s.Hidden, s.Context.Data):
		return a, fmt.Errorf("input is %w, although the hidden state is finite", ErrNotFinite)
	}
	return a, nil
}

// CanRender reports whether the decoder implements Render.
func (d *Decoder) CanRender() bool { return d.canRender }

// Render implements [plugins.Renderer].
func (d *Decoder) Render(latents []engine.Matrix) (results []*picture.RGB, err error) {
	if !d.canRender {
		return nil, d.instance.program.wrapError(errors.New("cannot render latents: the decoder does not implement Render"))
	}
	// An image can be far larger than its latents, so the size of a request is bounded.
	for chunk := range slices.Chunk(latents, 64) {
		request := &wire.Request{Call: &wire.Request_Render{Render: &wire.Render{Latents: wire.NewMatrices(chunk)}}}
		err := d.instance.call(request, func(response *wire.Reply) error {
			images, err := parseImages(response.GetRendered(), len(chunk))
			if err != nil {
				return fmt.Errorf("rendering: %w", err)
			}
			results = append(results, images...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

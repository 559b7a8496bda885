package registry

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"sketchlab/plugins"
	"sketchlab/plugins/wire"
	"sketchlab/registry/internal/process"
)

// replayState restores a restarted decoder process: it sets up the parts, loads their weights,
// and repeats the stateful calls.
func (d *Decoder) replayState(s *process.Session) error {
	if d.setup == nil {
		return nil
	}
	response, err := s.Call(newSetupRequest(d.setup))
	if err != nil {
		return err
	}
	newParts, err := d.mapParts(response.GetParts(), s.Dir())
	if err != nil {
		return err
	}
	defer closeParts(newParts) // after moveTo they hold the previous mappings
	requests := make([]*wire.Request, len(newParts))
	for i, p := range d.parts {
		if err := p.moveTo(newParts[i]); err != nil {
			return err
		}
		requests[i] = p.newLoadRequest()
	}
	requests = append(requests, d.spans.buildReplayRequests()...)
	for _, p := range d.parts {
		if p.pendingForward != nil {
			requests = append(requests, newForwardRequest(p.pendingForward))
		}
	}
	for _, request := range requests {
		if _, err := s.Call(request); err != nil {
			return err
		}
	}
	return nil
}

// clearState discards everything that replayState would restore.
func (d *Decoder) clearState() {
	closeParts(d.parts)
	d.setup, d.parts, d.spans = nil, nil, spanHistory{}
}

// A spanHistory records the steps of the open spans.
type spanHistory struct {
	specialIDs []int32
	steps      [][]*wire.State // for each span, in the order of the last call
}

// recordStep records call, to which the decoder responded with actions.
func (h *spanHistory) recordStep(call *wire.Step, actions []plugins.Action) {
	earlier := make(map[int64][]*wire.State, len(h.steps))
	for _, steps := range h.steps {
		earlier[steps[0].Stream] = steps
	}
	*h = spanHistory{specialIDs: slices.Clone(call.Markers)}
	for i, state := range call.States {
		if state.Latents == 0 {
			delete(earlier, state.Stream)
		}
		if !actions[i].End {
			h.steps = append(h.steps, append(earlier[state.Stream], proto.CloneOf(state)))
		}
	}
}

// buildReplayRequests returns the calls that reopen the spans. A span is in every call since
// its first, so the histories are aligned at their last steps.
func (h *spanHistory) buildReplayRequests() (buildReplayRequests []*wire.Request) {
	for offset := 1; ; offset++ {
		call := &wire.Step{Markers: h.specialIDs}
		for _, steps := range h.steps {
			if offset <= len(steps) {
				call.States = append(call.States, steps[len(steps)-offset])
			}
		}
		if len(call.States) == 0 {
			slices.Reverse(buildReplayRequests)
			return buildReplayRequests
		}
		buildReplayRequests = append(buildReplayRequests, newStepRequest(call))
	}
}

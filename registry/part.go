package registry

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"sketchlab/engine"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// A part holds the weights of one of a decoder's parts, in memory that is shared with the
// decoder's process and survives its exit. The decoder's mutex guards it.
type part struct {
	decoder *Decoder
	index   int32
	info    *wire.Part
	tensors []engine.Named
	shared  wire.Mapping // empty once the part is closed

	// The accumulated gradient is savedGradients, plus shared.Gradients if hasSharedGradients.
	hasSharedGradients bool
	savedGradients     []float32
	// pendingForward is a head's last Forward request, until the matching Backward.
	pendingForward *wire.Forward
}

// Parts implements [plugins.Learner], and returns nil for a decoder without parts. A later
// call reinitializes the weights in a new process, and closes the earlier parts.
func (d *Decoder) Parts(s plugins.Setup) ([]plugins.Part, error) {
	if len(d.method.Parts) == 0 {
		return nil, nil
	}
	d.instance.mu.Lock()
	defer d.instance.mu.Unlock()
	if d.setup != nil {
		d.instance.stopProcess()
		d.clearState()
	}
	setup := &wire.Setup{
		Width: int32(s.Width), FeatureWidth: int32(s.FeatureWidth), LatentWidth: int32(s.LatentWidth),
		Seed: s.Seed, Training: slices.Clone(s.Training),
	}
	err := d.instance.callLocked(newSetupRequest(setup), func(response *wire.Reply) (err error) {
		d.parts, err = d.mapParts(response.GetParts(), d.instance.session.Dir())
		return err
	})
	if err != nil {
		return nil, err
	}
	d.setup = setup
	parts := make([]plugins.Part, len(d.parts))
	for i, p := range d.parts {
		parts[i] = plugins.Part{Name: p.info.Name, Weights: p, NeedsLatents: p.info.NeedsLatents, Divisible: p.info.Divisible}
		if p.info.Head {
			parts[i].Head = remoteHead{p}
		}
		if p.info.Task {
			parts[i].Task = remoteTask{p}
		}
	}
	return parts, nil
}

func newSetupRequest(setup *wire.Setup) *wire.Request {
	return &wire.Request{Call: &wire.Request_Setup{Setup: setup}}
}

// mapParts validates the parts that a process has built, and memory-maps their files.
func (d *Decoder) mapParts(w *wire.Parts, dir string) (parts []*part, err error) {
	var names []string
	headCount := 0
	for _, info := range w.GetParts() {
		names = append(names, info.Name)
		if info.Head {
			headCount++
		}
	}
	if !slices.Equal(names, d.method.Parts) {
		return nil, fmt.Errorf("returned parts %q, but the method declares %q", names, d.method.Parts)
	}
	if d.method.Targets.Origin == plugins.InConnector && headCount != 1 {
		return nil, fmt.Errorf("has %d heads, expected 1 for targets in the connector", headCount)
	}
	for i, info := range w.Parts {
		p := &part{decoder: d, index: int32(i), info: info}
		parts = append(parts, p)
		if err := p.mapWeights(dir); err != nil {
			closeParts(parts)
			return nil, fmt.Errorf("part %s: %w", info.Name, err)
		}
	}
	return parts, nil
}

func (p *part) mapWeights(dir string) (err error) {
	if p.info.Task != slices.Contains(p.decoder.method.Tasks, p.info.Name) {
		return fmt.Errorf("task=%t is inconsistent with the method's tasks=%q", p.info.Task, p.decoder.method.Tasks)
	}
	weightCount := 0
	seen := map[string]bool{"": true}
	for _, w := range p.info.Tensors {
		t := engine.Named{Name: w.Name}
		for _, size := range w.Shape {
			t.Shape = append(t.Shape, int(size))
		}
		if seen[t.Name] || slices.ContainsFunc(t.Shape, func(size int) bool { return size < 1 }) {
			return fmt.Errorf("tensor %q of shape %v must have a unique, nonempty name and positive dimensions", t.Name, t.Shape)
		}
		p.tensors = append(p.tensors, t)
		weightCount += t.Len()
		seen[t.Name] = true
	}
	if weightCount == 0 {
		return errors.New("no weights declared")
	}
	if p.shared, err = wire.OpenMapping(dir, p.info.File, weightCount); err != nil {
		return err
	}
	if !areFinite(p.shared.Values) {
		return fmt.Errorf("an initial weight is %w", ErrNotFinite)
	}
	return nil
}

func closeParts(parts []*part) {
	for _, p := range parts {
		p.shared.Close()
		p.savedGradients, p.pendingForward = nil, nil
	}
}

// moveTo copies p's weights into the mapping of its replacement in a new process, and swaps
// the two mappings.
func (p *part) moveTo(replacement *part) error {
	if !reflect.DeepEqual(p.tensors, replacement.tensors) {
		return fmt.Errorf("%w (shapes of the parts)", ErrChanged)
	}
	p.saveGradients()
	copy(replacement.shared.Values, p.shared.Values)
	p.shared, replacement.shared = replacement.shared, p.shared
	return nil
}

// saveGradients copies the shared gradients before their memory is overwritten or unmapped.
func (p *part) saveGradients() {
	if p.hasSharedGradients {
		saved := slices.Clone(p.shared.Gradients)
		addVector(saved, p.savedGradients)
		p.savedGradients = saved
		p.hasSharedGradients = false
	}
}

func addVector(dst, src []float32) {
	for i, x := range src {
		dst[i] += x
	}
}

// runLocked runs work under the decoder's lock, unless p is closed.
func (p *part) runLocked(work func() error) error {
	p.decoder.instance.mu.Lock()
	defer p.decoder.instance.mu.Unlock()
	if p.shared.Values == nil {
		return p.decoder.instance.program.wrapError(fmt.Errorf("part %s is closed", p.info.Name))
	}
	return work()
}

// call is the decoder's callLocked, and prefixes handleResponse's error with the part's name.
func (p *part) call(request *wire.Request, handleResponse func(*wire.Reply) error) error {
	return p.decoder.instance.callLocked(request, func(response *wire.Reply) error {
		if err := handleResponse(response); err != nil {
			return fmt.Errorf("part %s: %w", p.info.Name, err)
		}
		return nil
	})
}

// Tensors implements [plugins.Weights].
func (p *part) Tensors() []engine.Named { return p.tensors }

// Export implements [plugins.Weights], without a call.
func (p *part) Export(dst []float32) error {
	return p.runLocked(func() error {
		copy(dst, p.shared.Values)
		return nil
	})
}

// Import implements [plugins.Weights].
func (p *part) Import(src []float32) error {
	return p.runLocked(func() error {
		copy(p.shared.Values, src)
		return p.call(p.newLoadRequest(), func(*wire.Reply) error { return nil })
	})
}

func (p *part) newLoadRequest() *wire.Request {
	return &wire.Request{Call: &wire.Request_Load{Load: &wire.Load{Part: p.index}}}
}

// TakeGradients implements [plugins.Weights], without a call.
func (p *part) TakeGradients(dst []float32) error {
	return p.runLocked(func() error {
		if p.hasSharedGradients {
			copy(dst, p.shared.Gradients)
		} else {
			clear(dst)
		}
		addVector(dst, p.savedGradients)
		p.savedGradients = nil
		p.hasSharedGradients = false
		return nil
	})
}

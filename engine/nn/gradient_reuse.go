package nn

import (
	"cmp"
	"math"
	"slices"

	"sketchlab/engine"
)

// A gradientReuse stores activations in the gradient buffer until the gradients are written. The
// backward pass frees a layer's activations as it reaches that layer's gradients, so the later
// layers' activations fit in the memory of the earlier layers' gradients.
type gradientReuse struct {
	memory    engine.Tensor
	gradients []*memoryBlock // the ranges that the plan writes, live from then on; sorted by offset
	peakStep  int            // the step at which the most activations are live
	allocated []*memoryBlock // gradients and activations, sorted by offset
}

// ReuseGradientBuffer lets subsequent runs store activations in grads, an arena's gradient, which
// must be zero at the start of each run. After a failed run its contents are unspecified. The zero
// Tensor disables the reuse.
func (p *Plan) ReuseGradientBuffer(grads engine.Tensor) {
	w := &p.workspace
	if w.reuse.memory == grads {
		return
	}
	w.reuse = gradientReuse{memory: grads, peakStep: -1}
	w.hasLayout = false
	for i, s := range p.steps {
		if s.backward && s.out == nil { // a loss
			w.reuse.peakStep = i
		}
		for _, slot := range s.slots() {
			if slot != nil && slot.paramTensor != nil && grads.Exists() && slot.paramTensor.Buffer == grads.Buffer {
				w.reuse.gradients = append(w.reuse.gradients, &memoryBlock{first: i, last: math.MaxInt, offset: slot.paramTensor.Offset - grads.Offset, size: slot.paramTensor.Len()})
			}
		}
	}
	slices.SortFunc(w.reuse.gradients, func(a, b *memoryBlock) int { return cmp.Compare(a.offset, b.offset) })
}

// assignOffsets allocates as many as fit of the blocks that are live at peakStep.
func (r *gradientReuse) assignOffsets(blocks []*memoryBlock) {
	r.allocated = append(r.allocated[:0], r.gradients...)
	for _, b := range blocks {
		b.inGradientBuffer = false
		if b.isOutput || r.peakStep < b.first || b.last < r.peakStep {
			continue
		}
		b.allocateFirstFit(r.allocated)
		if b.size > 0 && b.offset+b.size <= r.memory.Len() {
			b.inGradientBuffer = true
			r.allocated = b.insertInto(r.allocated)
		}
	}
}

// clearBlocks zeroes the gradient memory of the blocks whose lifetime has ended.
func (r *gradientReuse) clearBlocks(m engine.Memory, expired []*memoryBlock) {
	for _, b := range expired {
		if b.inGradientBuffer {
			m.Clear(r.memory.View(b.offset, 1, b.size))
		}
	}
}

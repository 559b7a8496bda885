package nn

import (
	"slices"

	"sketchlab/engine"
)

// A tensorSlot holds a node's value or its gradient, in a parameter or in a block.
type tensorSlot struct {
	node        *node // determines the shape
	paramTensor *engine.Tensor
	block       *memoryBlock
	blockTensor engine.Tensor // in the block, for the current run
	lastUse     int           // index of the last step that reads or writes it
}

// absentTensor is the tensor of a nil slot. It is never written.
var absentTensor engine.Tensor

func (s *tensorSlot) resolveTensor() *engine.Tensor {
	switch {
	case s == nil:
		return &absentTensor
	case s.paramTensor != nil:
		return s.paramTensor
	}
	return &s.blockTensor
}

// A step is an op's forward or backward call.
type step struct {
	op             op
	node           *node
	backward       bool
	in             []*tensorSlot
	out            *tensorSlot // in backward, the result's gradient
	grads          []*tensorSlot
	scratch        *memoryBlock
	expiringBlocks []*memoryBlock // the blocks whose lifetime ends at this step
	context        opContext
}

// scheduleSteps lists the steps that compute outputs and the graph's losses: forward in order of
// creation, then the derivatives in reverse.
func (g *Graph) scheduleSteps(values []*tensorSlot, outputs []*node, derivatives map[*node]*derivative) []*step {
	roots := slices.Clone(outputs)
	for _, n := range g.nodes {
		if derivatives[n] != nil {
			roots = append(roots, n.inputs[:n.op.traits().savedInputs]...)
		}
	}
	for _, loss := range g.losses {
		if derivatives[loss] == nil { // a loss's backward step also computes its value
			roots = append(roots, loss)
		}
	}

	var steps []*step
	recomputed := map[*node]*tensorSlot{}
	// resolveSlots returns the slots of nodes, after any steps that recompute them.
	var resolveSlots func(nodes []*node, recompute bool) []*tensorSlot
	resolveSlots = func(nodes []*node, recompute bool) []*tensorSlot {
		slots := make([]*tensorSlot, len(nodes))
		for i, n := range nodes {
			switch {
			case n == nil:
			case !recompute || n.isCheckpoint || n.op == nil:
				slots[i] = values[n.id]
			default:
				if recomputed[n] == nil {
					recomputed[n] = &tensorSlot{node: n}
					s := &step{op: n.op, node: n, in: resolveSlots(n.inputs, true), out: recomputed[n]}
					steps = append(steps, s)
				}
				slots[i] = recomputed[n]
			}
		}
		return slots
	}

	for id, needed := range g.markAncestors(roots) {
		if n := g.nodes[id]; needed && n.op != nil {
			steps = append(steps, &step{op: n.op, node: n, in: resolveSlots(n.inputs, false), out: values[id]})
		}
	}
	written := map[*tensorSlot]bool{}
	for _, n := range slices.Backward(g.nodes) {
		if d := derivatives[n]; d != nil {
			s := &step{op: n.op, node: n, backward: true, in: resolveSlots(n.inputs[:n.op.traits().savedInputs], g.Recompute), out: d.dy, grads: d.grads}
			before, after := s.planAccumulation(written)
			steps = append(append(append(steps, before...), s), after...)
		}
	}
	return steps
}

// planAccumulation decides which gradients a backward step overwrites and which it adds to. An op
// that cannot accumulate writes a temporary, as does any op for a parameter of a sharded arena. The
// returned steps run before and after s, to clear and to add or reduce those temporaries.
func (s *step) planAccumulation(written map[*tensorSlot]bool) (before, after []*step) {
	s.context.grads = make([]gradient, len(s.grads))
	for i, sum := range s.grads {
		switch {
		case sum == nil:
		case sum.paramTensor == nil && !written[sum]:
			written[sum] = true
		case sum.paramTensor != nil && sum.node.param.shardedArena != nil:
			s.grads[i] = &tensorSlot{node: sum.node}
			if s.op.traits().accumulates { // some kernels can only accumulate
				s.context.grads[i].add = true
				before = append(before, &step{op: clearOp{}, out: s.grads[i]})
			}
			after = append(after, &step{op: reduceGradientOp{param: sum.node.param}, out: s.grads[i]})
		case s.op.traits().accumulates:
			s.context.grads[i].add = true
		default:
			s.grads[i] = &tensorSlot{node: sum.node}
			after = append(after, &step{op: addOp{}, in: []*tensorSlot{s.grads[i], sum}, out: sum})
		}
	}
	return before, after
}

// slots lists what s reads and writes, with nils where something is absent.
func (s *step) slots() []*tensorSlot { return slices.Concat(s.in, s.grads, []*tensorSlot{s.out}) }

// findInPlacePair returns a slot dst that s may write over src, or nils if there is none.
func (s *step) findInPlacePair() (dst, src *tensorSlot) {
	if !s.op.traits().inPlace {
		return nil, nil
	}
	candidates := s.in
	if s.backward {
		candidates = s.grads
	}
	last := candidates[len(candidates)-1]
	if last == nil || slices.Contains(candidates[:len(candidates)-1], last) {
		return nil, nil
	}
	if s.backward {
		return last, s.out
	}
	return s.out, last
}

// assignBlocks assigns a block to every slot that is not a parameter's. It returns the blocks in
// order of first use, and those slots. Outputs stay live after the last step.
func assignBlocks(steps []*step, outputs []*tensorSlot) (blocks []*memoryBlock, assigned []*tensorSlot) {
	for i, s := range steps {
		for _, slot := range s.slots() {
			if slot != nil {
				slot.lastUse = i
			}
		}
	}
	for _, slot := range outputs {
		slot.lastUse = len(steps)
	}
	isUnassigned := func(s *tensorSlot) bool { return s != nil && s.paramTensor == nil && s.block == nil }
	for i, s := range steps {
		if dst, src := s.findInPlacePair(); isUnassigned(dst) && src.block != nil && src.lastUse == i {
			dst.block = src.block
			dst.block.last = dst.lastUse
			assigned = append(assigned, dst)
		}
		for _, slot := range s.slots() {
			if isUnassigned(slot) {
				slot.block = &memoryBlock{first: i, last: slot.lastUse, requiredSize: func() int { return slot.node.rows * slot.node.cols }}
				blocks = append(blocks, slot.block)
				assigned = append(assigned, slot)
			}
		}
		if user, ok := s.op.(scratchUser); ok {
			s.scratch = &memoryBlock{first: i, last: i, requiredSize: func() int { return user.scratchSize(s.node.inputs) }}
			blocks = append(blocks, s.scratch)
		}
	}
	for _, b := range blocks {
		b.isOutput = b.last == len(steps)
		if !b.isOutput {
			steps[b.last].expiringBlocks = append(steps[b.last].expiringBlocks, b)
		}
	}
	return blocks, assigned
}

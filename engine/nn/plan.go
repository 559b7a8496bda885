package nn

import (
	"errors"

	"sketchlab/engine"
)

// A Plan runs a graph, any number of times.
type Plan struct {
	backend   engine.Backend
	nodes     []*node
	values    []*tensorSlot // by node id
	rowCounts []int         // by node id, in the last run
	steps     []*step
	workspace workspace
	slots     []*tensorSlot // the slots in the workspace
	bound     bool          // whether their tensors match the current layout
}

// Compile returns a plan that computes outputs and the graph's losses.
func (g *Graph) Compile(b engine.Backend, outputs ...Value) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	return g.newPlan(b, outputs, nil), nil
}

// Differentiate is like [Graph.Compile], but the plan also adds the gradient of the losses to every
// trainable parameter. The graph cannot be compiled again.
func (g *Graph) Differentiate(b engine.Backend, outputs ...Value) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	derivatives, err := g.deriveGradients()
	if err != nil {
		return nil, err
	}
	// A second Backpropagate would silently return the first one's gradients.
	g.err = errors.New("nn: the graph has already been differentiated")
	return g.newPlan(b, outputs, derivatives), nil
}

func (g *Graph) newPlan(b engine.Backend, outputs []Value, derivatives map[*node]*derivative) *Plan {
	p := &Plan{backend: b, nodes: g.nodes, rowCounts: make([]int, len(g.nodes))}
	for _, n := range g.nodes {
		s := &tensorSlot{node: n}
		if n.param != nil {
			s.paramTensor = &n.param.Value
		}
		p.values = append(p.values, s)
	}
	var nodes []*node
	var slots []*tensorSlot
	for _, v := range outputs {
		nodes = append(nodes, v.node)
		slots = append(slots, p.values[v.node.id])
	}
	p.steps = g.scheduleSteps(p.values, nodes, derivatives)
	p.workspace.blocks, p.slots = assignBlocks(p.steps, slots)
	for _, s := range p.steps {
		s.context = opContext{backend: b, decodeMode: g.DecodeMode, in: make([]engine.Tensor, len(s.in)), grads: s.context.grads}
	}
	return p
}

// Reserve allocates the workspace for the current inputs. Otherwise [Plan.Run] does.
func (p *Plan) Reserve() {
	w := &p.workspace
	if changed := p.updateRowCounts(); !changed && p.bound && w.hasLayout {
		return
	}
	p.bound = false // in case the allocation panics
	w.reserve(p.backend)
	for _, s := range p.steps {
		if s.scratch != nil {
			s.context.scratch = w.viewBlock(s.scratch, 1, s.scratch.size)
		}
	}
	for _, s := range p.slots {
		s.blockTensor = w.viewBlock(s.block, s.node.rows, s.node.cols)
	}
	p.bound = true
}

// Run computes the plan on the current contents of its inputs.
func (p *Plan) Run() error {
	p.Reserve()
	for i, s := range p.steps {
		c := s.bindArguments()
		if s.backward {
			s.op.backward(c)
		} else {
			s.op.forward(c)
		}
		if c.err != nil {
			p.runCollectives(p.steps[i+1:])
			return c.err
		}
		p.workspace.reuse.clearBlocks(p.backend, s.expiringBlocks)
	}
	return nil
}

// runCollectives runs only the steps that other ranks block on, after an error. The data that they
// send is invalid.
func (p *Plan) runCollectives(steps []*step) {
	for _, s := range steps {
		if _, ok := s.op.(reduceGradientOp); ok {
			s.op.forward(s.bindArguments())
		}
	}
}

// WorkspaceBytes returns the workspace size for the current inputs, without allocating it.
func (p *Plan) WorkspaceBytes() int {
	p.updateRowCounts()
	p.bound = false
	return engine.F32.Size() * p.workspace.updateLayout()
}

// updateRowCounts recomputes every node's row count and reports whether any changed.
func (p *Plan) updateRowCounts() (changed bool) {
	for i, n := range p.nodes {
		if n.param != nil {
			n.rows = n.param.Value.Rows
		} else {
			n.rows = n.op.countRows(n.inputs)
		}
		changed = changed || n.rows != p.rowCounts[i]
		p.rowCounts[i] = n.rows
	}
	return changed
}

// bindArguments sets a step's arguments to the current tensors of its slots.
func (s *step) bindArguments() *opContext {
	c := &s.context
	for i, in := range s.in {
		c.in[i] = *in.resolveTensor()
	}
	for i, grad := range s.grads {
		c.grads[i].Tensor = *grad.resolveTensor()
	}
	c.out = *s.out.resolveTensor()
	c.err = nil
	return c
}

// Read copies an output of the last run into dst, reusing dst's memory.
func (p *Plan) Read(dst *engine.Matrix, output Value) {
	readTensor(p.backend, dst, *p.values[output.node.id].resolveTensor())
}

// ArgMax runs [engine.Backend.ArgMax] on an output, without copying it to the host.
func (p *Plan) ArgMax(columns []int32, maxima []float32, output Value) {
	p.backend.ArgMax(columns, maxima, *p.values[output.node.id].resolveTensor())
}

func readTensor(m engine.Memory, dst *engine.Matrix, src engine.Tensor) {
	dst.Resize(src.Rows, src.Cols)
	m.Read(dst.Data, src)
}

// Free releases the workspace. The next run allocates a new one.
func (p *Plan) Free() {
	p.workspace.memory.Free()
	p.workspace.memory = engine.Tensor{}
	p.bound = false
}

// Evaluate computes one value once.
func Evaluate(b engine.Backend, v Value) (result engine.Matrix, err error) {
	p, err := v.Graph().Compile(b, v)
	if err != nil {
		return result, err
	}
	defer p.Free()
	if err = p.Run(); err == nil {
		p.Read(&result, v)
	}
	return result, err
}

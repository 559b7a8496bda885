// Package nn builds computation graphs from coarse, fused ops and runs them on an [engine.Backend].
//
// A graph fixes the column count of each value and leaves its row count dynamic. Per-batch data (an
// input, a [Selection], a [Scope], [Labels]) is passed to ops by pointer and read at every
// [Plan.Run], so one plan serves every training or decode step.
//
// Ops return no error. The graph records the first one and returns it when it is compiled.
package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"sketchlab/engine"
)

// A Graph is a computation under construction.
type Graph struct {
	// DecodeMode selects the kernels for decode steps, which have one row per sequence.
	DecodeMode bool
	// Recompute enables activation checkpointing: the backward pass recomputes values from the nearest
	// ones marked by [Checkpoint]. Results are bit-identical.
	Recompute bool

	expr   *gorgonia.ExprGraph
	nodes  []*node // in creation order, which is topological
	params map[*Param]*node
	losses []*node
	err    error
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{expr: gorgonia.NewGraph(), params: map[*Param]*node{}}
}

// A Value is a matrix in a graph. The zero Value denotes an absent optional argument.
type Value struct{ node *node }

// Exists reports whether v is not the zero Value.
func (v Value) Exists() bool { return v.node != nil }

// Cols returns v's column count.
func (v Value) Cols() int { return v.node.cols }

// Graph returns the graph that v belongs to.
func (v Value) Graph() *Graph { return v.node.graph }

// A node is a parameter, or an op applied to earlier nodes.
type node struct {
	graph        *Graph
	id           int
	param        *Param
	op           op
	inputs       []*node // nil where an optional input is absent
	expr         *gorgonia.Node
	requiresGrad bool // whether a trainable parameter affects it
	isCheckpoint bool // a checkpoint boundary, never recomputed
	cols         int
	rows         int // in the current run
}

// Checkpoint marks v as a boundary for activation checkpointing, and returns it.
func Checkpoint(v Value) Value {
	v.node.isCheckpoint = true
	return v
}

// Param returns p as a value, or the zero Value if p is nil. The graph treats p as trainable if it
// has a gradient at the first call.
func (g *Graph) Param(p *Param) Value {
	if p == nil {
		return Value{}
	}
	if g.params[p] == nil {
		g.params[p] = g.addNode(&node{param: p, cols: p.Value.Cols, requiresGrad: p.Grad.Exists() || p.shardedArena != nil})
	}
	return Value{g.params[p]}
}

// Freeze makes params constants in g, even if they have gradients. It must precede their first use.
func (g *Graph) Freeze(params []*Param) {
	for _, p := range params {
		g.params[p] = g.addNode(&node{param: p, cols: p.Value.Cols})
	}
}

// applyOp adds an op whose result has cols columns.
func (g *Graph) applyOp(o op, cols int, inputs ...Value) Value {
	n := &node{op: o, cols: cols}
	for _, in := range inputs {
		n.inputs = append(n.inputs, in.node)
		n.requiresGrad = n.requiresGrad || in.Exists() && in.node.requiresGrad
	}
	return Value{g.addNode(n)}
}

func (g *Graph) addNode(n *node) *node {
	n.graph = g
	n.id = len(g.nodes)
	g.nodes = append(g.nodes, n)
	if g.err == nil {
		n.expr, g.err = newExpr(n)
	}
	return n
}

// require records an error unless ok holds or the graph already has one.
func (g *Graph) require(ok bool, format string, args ...any) {
	if !ok && g.err == nil {
		g.err = fmt.Errorf("nn: "+format, args...)
	}
}

// A Param is a named weight. As a matrix its rows are its first dimension; a vector is one row.
type Param struct {
	Name  string
	Shape []int
	Value engine.Tensor
	// Grad exists while the parameter is trainable, and plans accumulate into it. In a sharded arena
	// they accumulate into [Arena.Grads] instead.
	Grad         engine.Tensor
	shardedArena *Arena
}

// Rows returns a view of rows [start, end) of p's current value and gradient.
func (p *Param) Rows(start, end int) *Param {
	part := &Param{Name: p.Name, Shape: []int{end - start, p.Value.Cols}, Value: p.Value.Slice(start, end), shardedArena: p.shardedArena}
	if p.Grad.Exists() {
		part.Grad = p.Grad.Slice(start, end)
	}
	return part
}

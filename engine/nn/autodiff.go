package nn

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// This file holds nn's use of gorgonia. Each node is mirrored in an ExprGraph, gorgonia derives the
// backward graph from it, and deriveGradients lowers that graph to backward steps.

// newExpr returns the gorgonia node that mirrors n.
func newExpr(n *node) (*gorgonia.Node, error) {
	children := collectExprs(n.inputs)
	if len(children) == 0 {
		return newLeaf(n.graph, fmt.Sprint("leaf ", n.id), n.cols), nil
	}
	return gorgonia.ApplyOp(forwardOp{symbolicOp{fmt.Sprint("forward ", n.id), len(children), n.cols}, n}, children...)
}

// newLeaf needs a unique name, or gorgonia merges the leaf with another of its shape.
func newLeaf(g *Graph, name string, cols int) *gorgonia.Node {
	return gorgonia.NewMatrix(g.expr, tensor.Float32, gorgonia.WithName(name), gorgonia.WithShape(placeholderShape(cols)...))
}

func collectExprs(nodes []*node) (exprs gorgonia.Nodes) {
	for _, n := range nodes {
		if n != nil {
			exprs = append(exprs, n.expr)
		}
	}
	return exprs
}

// placeholderShape represents a dynamic row count. It avoids dimensions of 1, which gorgonia would
// interpret as a vector or a scalar.
func placeholderShape(cols int) tensor.Shape { return tensor.Shape{2, cols + 2} }

// A symbolicOp is a gorgonia.Op that has a type and a shape, and is never run by gorgonia itself.
type symbolicOp struct {
	name        string // unique, because gorgonia merges equal ops
	arity, cols int
}

func (s symbolicOp) String() string        { return s.name }
func (s symbolicOp) Arity() int            { return s.arity }
func (s symbolicOp) ReturnsPtr() bool      { return false }
func (s symbolicOp) CallsExtern() bool     { return false }
func (s symbolicOp) OverwritesInput() int  { return -1 }
func (s symbolicOp) WriteHash(h hash.Hash) { h.Write([]byte(s.name)) }

func (s symbolicOp) Hashcode() uint32 {
	h := fnv.New32a()
	s.WriteHash(h)
	return h.Sum32()
}

func (s symbolicOp) Type() hm.Type {
	types := make([]hm.Type, s.arity+1)
	for i := range types {
		types[i] = gorgonia.TensorType{Dims: 2, Of: tensor.Float32}
	}
	return hm.NewFnType(types...)
}

func (s symbolicOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return placeholderShape(s.cols), nil
}

func (s symbolicOp) Do(...gorgonia.Value) (gorgonia.Value, error) {
	return nil, errors.New("nn: only a Plan can run " + s.name)
}

// forwardOp is a node's op, as a gorgonia.SDOp.
type forwardOp struct {
	symbolicOp
	node *node
}

// inputGradOp is the gradient for one input of a node, given that of its result.
type inputGradOp struct {
	symbolicOp
	node  *node
	input int
	dy    *gorgonia.Node
}

func (f forwardOp) DiffWRT(int) (requiresGrad []bool) {
	for _, in := range f.node.inputs {
		if in != nil {
			requiresGrad = append(requiresGrad, in.requiresGrad)
		}
	}
	return requiresGrad
}

func (f forwardOp) SymDiff(_ gorgonia.Nodes, _, dy *gorgonia.Node) (grads gorgonia.Nodes, err error) {
	for i, in := range f.node.inputs {
		if in == nil {
			continue
		}
		var grad *gorgonia.Node
		if in.requiresGrad {
			part := inputGradOp{symbolicOp{fmt.Sprint("backward ", f.node.id, i), 1, in.cols}, f.node, i, dy}
			if grad, err = gorgonia.ApplyOp(part, dy); err != nil {
				return nil, err
			}
		}
		grads = append(grads, grad)
	}
	return grads, nil
}

// A derivative is the backward step of one node. One call computes the gradients of all its inputs,
// because they have most of their work in common.
type derivative struct {
	dy    *tensorSlot   // nil for a loss
	grads []*tensorSlot // for each input, the slot that accumulates its gradient
}

// deriveGradients differentiates the losses for every trainable parameter they reach.
func (g *Graph) deriveGradients() (map[*node]*derivative, error) {
	var losses, seeds gorgonia.Nodes
	var trainableLosses []*node
	for _, loss := range g.losses {
		if loss.requiresGrad {
			trainableLosses = append(trainableLosses, loss)
			losses = append(losses, loss.expr)
			seeds = append(seeds, newLeaf(g, fmt.Sprint("seed ", loss.id), loss.cols))
		}
	}
	if len(losses) == 0 {
		return nil, errors.New("nn: no loss depends on a trainable parameter")
	}
	var params []*node
	for id, reached := range g.markAncestors(trainableLosses) {
		if n := g.nodes[id]; reached && n.param != nil && n.requiresGrad {
			params = append(params, n)
		}
	}
	grads, err := gorgonia.Backpropagate(losses, seeds, collectExprs(params))
	if err != nil {
		return nil, fmt.Errorf("nn: differentiating: %w", err)
	}

	// Where a value fans out, its gradient is a tree of gorgonia's own + ops. The whole tree gets one
	// slot, into which each term accumulates in place.
	derivatives := map[*node]*derivative{}
	var lower func(grad *gorgonia.Node, sum *tensorSlot)
	lower = func(grad *gorgonia.Node, sum *tensorSlot) {
		part, ok := grad.Op().(inputGradOp)
		if !ok {
			for terms := g.expr.From(grad.ID()); terms.Next(); {
				lower(terms.Node().(*gorgonia.Node), sum)
			}
			return
		}
		d := derivatives[part.node]
		if d == nil {
			d = &derivative{grads: make([]*tensorSlot, len(part.node.inputs))}
			derivatives[part.node] = d
			if !seeds.Contains(part.dy) {
				d.dy = &tensorSlot{node: part.node}
				lower(part.dy, d.dy)
			}
		}
		d.grads[part.input] = sum
	}
	for i, param := range params {
		lower(grads[i], &tensorSlot{node: param, paramTensor: &param.param.Grad})
	}
	return derivatives, nil
}

// markAncestors returns, by node id, whether a node is a root or a dependency of one.
func (g *Graph) markAncestors(roots []*node) []bool {
	marked := make([]bool, len(g.nodes))
	mark := func(nodes []*node) {
		for _, n := range nodes {
			if n != nil {
				marked[n.id] = true
			}
		}
	}
	mark(roots)
	for id := len(marked) - 1; id >= 0; id-- {
		if marked[id] {
			mark(g.nodes[id].inputs)
		}
	}
	return marked
}

package main

import (
	"slices"

	"github.com/mmcloughlin/avo/ir"
)

// interleave emits ways copies of a branch-free body, one instruction of each in turn. The CPU's
// out-of-order window is too small to overlap their long dependency chains. The copies share their
// constants.
func (g *generator) interleave(ways int, body func(i int)) {
	file, _ := g.Result() // errors are reported at the end
	f := file.Functions()[len(file.Functions())-1]
	start := len(f.Nodes)
	var placeholder ir.Node
	var loaded []vec
	for i := range ways {
		used := 0
		g.loadShared = func(load func() vec) vec {
			used++
			if i == 0 {
				loaded = append(loaded, load())
			} else {
				f.AddNode(placeholder) // keeps the copies equally long
			}
			return loaded[used-1]
		}
		body(i)
	}
	g.loadShared = nil

	copies := slices.Clone(f.Nodes[start:])
	length := len(copies) / ways
	for i, node := range copies {
		f.Nodes[start+i%length*ways+i/length] = node
	}
	f.Nodes = slices.DeleteFunc(f.Nodes, func(node ir.Node) bool { return node == placeholder })
}

// loadConstant loads the float32 at src into every lane. In an interleaved body, the result must
// not be written to.
func (g *generator) loadConstant(src mem) vec {
	load := func() vec { return g.broadcast(src) }
	if g.loadShared == nil {
		return load()
	}
	return g.loadShared(load)
}

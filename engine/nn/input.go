package nn

import "sketchlab/engine"

// Input returns the contents of m at each run. Its column count must not change.
func (g *Graph) Input(m *engine.Matrix) Value { return g.applyOp(inputOp{m}, m.Cols) }

type inputOp struct{ matrix *engine.Matrix }

func (inputOp) traits() opTraits        { return opTraits{} }
func (o inputOp) countRows([]*node) int { return o.matrix.Rows }
func (o inputOp) forward(c *opContext)  { c.backend.Write(c.out, o.matrix.Data) }
func (inputOp) backward(*opContext)     {}

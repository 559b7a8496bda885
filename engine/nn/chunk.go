package nn

import "sketchlab/engine"

// Chunk splits the columns of x into count equal parts, and returns the one with the given index.
func Chunk(x Value, index, count int) Value {
	x.Graph().require(0 <= index && index < count && x.Cols()%count == 0, "cannot take chunk %d of %d from %d columns", index, count, x.Cols())
	return x.Graph().applyOp(&chunkOp{index: index, count: count}, x.Cols()/max(count, 1), x)
}

// A chunkOp views its input as count times as many rows, and copies every count-th.
type chunkOp struct {
	rowwiseOp
	index, count int
	copies       []engine.RowCopy
}

func (*chunkOp) traits() opTraits { return opTraits{accumulates: true} }

func (o *chunkOp) forward(c *opContext) {
	o.copies = o.copies[:0]
	for row := range c.out.Rows {
		o.copies = append(o.copies, engine.RowCopy{To: row, From: row*o.count + o.index, Rows: 1})
	}
	if len(o.copies) > 0 {
		c.backend.CopyRows(c.out, c.in[0].View(0, c.out.Rows*o.count, c.out.Cols), o.copies, false)
	}
}

func (o *chunkOp) backward(c *opContext) {
	o.copies = o.copies[:0]
	for row := range c.out.Rows {
		o.copies = append(o.copies, engine.RowCopy{To: row*o.count + o.index, From: row, Rows: 1})
	}
	c.backend.CopyRows(c.prepareAccumulator(c.grads[0]).View(0, c.out.Rows*o.count, c.out.Cols), c.out, o.copies, true)
}

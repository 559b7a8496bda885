package nn

import "sketchlab/engine"

// Mean returns the mean of each range of x's rows. No range may be empty.
func Mean(x Value, ranges *[]engine.Range) Value {
	return x.Graph().applyOp(&meanOp{ranges: ranges}, x.Cols(), x)
}

type meanOp struct {
	ranges     *[]engine.Range
	broadcasts []engine.RowCopy
}

func (*meanOp) traits() opTraits        { return opTraits{accumulates: true} }
func (o *meanOp) countRows([]*node) int { return len(*o.ranges) }

func (o *meanOp) forward(c *opContext) {
	c.backend.Clear(c.out)
	for i, r := range *o.ranges {
		mean := c.out.Slice(i, i+1)
		c.backend.AddRowSum(mean, c.in[0].Slice(r.Start, r.End))
		c.backend.Scale(mean, mean, 1/float32(r.Len()))
	}
}

// backward scales the result's gradient in place, since nothing else reads it.
func (o *meanOp) backward(c *opContext) {
	o.broadcasts = o.broadcasts[:0]
	for i, r := range *o.ranges {
		dmean := c.out.Slice(i, i+1)
		c.backend.Scale(dmean, dmean, 1/float32(r.Len()))
		for row := r.Start; row < r.End; row++ {
			o.broadcasts = append(o.broadcasts, engine.RowCopy{To: row, From: i, Rows: 1})
		}
	}
	c.backend.CopyRows(c.prepareAccumulator(c.grads[0]), c.out, o.broadcasts, true)
}

package nn

import "sketchlab/engine"

// A Selection lists the rows to gather from one or more sources. The zero Selection is empty.
type Selection struct {
	copies [][]engine.RowCopy // for each source
	rows   int
}

// Len returns the number of rows selected.
func (s *Selection) Len() int { return s.rows }

// Reset empties s.
func (s *Selection) Reset() {
	for i := range s.copies {
		s.copies[i] = s.copies[i][:0]
	}
	s.rows = 0
}

// Take appends count rows of a source, from row start on.
func (s *Selection) Take(source, start, count int) {
	for source >= len(s.copies) {
		s.copies = append(s.copies, nil)
	}
	copies := s.copies[source]
	if n := len(copies) - 1; n >= 0 && copies[n].To+copies[n].Rows == s.rows && copies[n].From+copies[n].Rows == start {
		copies[n].Rows += count
	} else {
		s.copies[source] = append(copies, engine.RowCopy{To: s.rows, From: start, Rows: count})
	}
	s.rows += count
}

// Gather returns the selected rows of sources, as float32. It embeds tokens, splices sequences and
// permutes patches.
func Gather(s *Selection, sources ...Value) Value {
	g := sources[0].Graph()
	cols := sources[0].Cols()
	for _, source := range sources {
		g.require(!source.Exists() || source.Cols() == cols, "all sources of a gather must have %d columns", cols)
	}
	return g.applyOp(&gatherOp{selection: s}, cols, sources...)
}

// appendReversed appends copies to dst with source and destination swapped.
func appendReversed(dst, copies []engine.RowCopy) []engine.RowCopy {
	for _, c := range copies {
		dst = append(dst, engine.RowCopy{To: c.From, From: c.To, Rows: c.Rows})
	}
	return dst
}

type gatherOp struct {
	selection *Selection
	reversed  []engine.RowCopy
}

func (*gatherOp) traits() opTraits        { return opTraits{accumulates: true} }
func (o *gatherOp) countRows([]*node) int { return o.selection.rows }

func (o *gatherOp) forward(c *opContext) {
	for source, copies := range o.selection.copies {
		if len(copies) > 0 {
			c.backend.CopyRows(c.out, c.in[source], copies, false)
		}
	}
}

func (o *gatherOp) backward(c *opContext) {
	for source, grad := range c.grads {
		if !c.prepareAccumulator(grad).Exists() || source >= len(o.selection.copies) {
			continue
		}
		o.reversed = appendReversed(o.reversed[:0], o.selection.copies[source])
		c.backend.CopyRows(grad.Tensor, c.out, o.reversed, true)
	}
}

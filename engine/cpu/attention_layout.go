package cpu

import (
	"fmt"
	"iter"
	"slices"

	"sketchlab/engine"
)

// An attentionLayout indexes the queries and keys of one call.
type attentionLayout struct {
	engine.Attention
	kv        []engine.KVBlock
	blockEnds []int // the cumulative key count at the end of each KV block
	groups    []queryGroup
	merged    []queryGroup
}

// A queryGroup is consecutive queries and the range of all the keys that they attend to.
type queryGroup struct{ queries, keys engine.Range }

func (l *attentionLayout) reset(a engine.Attention, kv []engine.KVBlock) {
	l.Attention, l.kv = a, kv
	l.blockEnds = l.blockEnds[:0]
	keys := 0
	for _, c := range kv {
		checkShapes(makeShape(c.Keys.Rows, kv[0].Keys.Cols), c.Keys, c.Values)
		keys += c.Keys.Rows
		l.blockEnds = append(l.blockEnds, keys)
	}
	for _, keyRange := range a.KeyRanges {
		if keyRange.Start < 0 || keyRange.Len() <= 0 || keyRange.End > keys {
			panic(fmt.Sprintf("cpu: key range [%d, %d) is empty or outside [0, %d)", keyRange.Start, keyRange.End, keys))
		}
	}
}

// groupQueries groups the queries so that no two groups share a key, then splits groups of more
// than limit queries.
func (l *attentionLayout) groupQueries(limit int) {
	l.groups, l.merged = l.groups[:0], l.merged[:0]
	for i, keyRange := range l.KeyRanges {
		g := queryGroup{engine.Range{Start: i, End: i + 1}, keyRange}
		for n := len(l.merged) - 1; n >= 0 && l.merged[n].keys.End > g.keys.Start; n-- {
			g = queryGroup{mergeRanges(l.merged[n].queries, g.queries), mergeRanges(l.merged[n].keys, g.keys)}
			l.merged = l.merged[:n]
		}
		l.merged = append(l.merged, g)
	}
	for _, g := range l.merged {
		l.groups = slices.AppendSeq(l.groups, l.splitGroup(g, limit))
	}
}

func mergeRanges(a, b engine.Range) engine.Range {
	return engine.Range{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

// splitGroup yields g in parts of at most size queries.
func (l *attentionLayout) splitGroup(g queryGroup, size int) iter.Seq[queryGroup] {
	return func(yield func(queryGroup) bool) {
		for start := g.queries.Start; start < g.queries.End; start += size {
			t := queryGroup{engine.Range{Start: start, End: min(start+size, g.queries.End)}, l.KeyRanges[start]}
			for _, keyRange := range l.KeyRanges[start:t.queries.End] {
				t.keys = mergeRanges(t.keys, keyRange)
			}
			if !yield(t) {
				return
			}
		}
	}
}

// A kvSegment is the part of a range of keys that is in one KV block.
type kvSegment struct {
	block, row, rows int
	offset           int // its offset in the range
}

// sliceRows returns p's part of a matrix with a row for each key of the range.
func (p kvSegment) sliceRows(m matrix) matrix { return m.submatrix(p.offset, 0, p.rows, m.cols) }

func (l *attentionLayout) splitKeys(keys engine.Range) iter.Seq[kvSegment] {
	return func(yield func(kvSegment) bool) {
		for key := keys.Start; key < keys.End; {
			block, _ := slices.BinarySearch(l.blockEnds, key+1)
			end := l.blockEnds[block]
			p := kvSegment{block, l.kv[block].Keys.Rows - (end - key), min(end, keys.End) - key, key - keys.Start}
			if !yield(p) {
				return
			}
			key += p.rows
		}
	}
}

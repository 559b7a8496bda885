package nn

import "sketchlab/engine"

// A Scope is the attention mask of a batch of packed sequences: the range of keys that each query
// attends to. The zero Scope is empty.
type Scope struct {
	keyRanges    []engine.Range
	anchors      []windowAnchor // for each query
	segments     []keySegment
	keyCount     int // in all segments, including cached keys
	pastKeyCount int // keys without queries that precede the next causal segment
}

// A windowAnchor positions a query's sliding window: the index of the query's own key, and of the
// first key that it attends to regardless of the window size.
type windowAnchor struct{ ownKey, firstRequiredKey int }

// A keySegment is the next rows of the batch's keys, which follow cachedRows keys in cache.
type keySegment struct {
	cache, prefixSource *KVCache
	cachedRows, rows    int
}

// Reset empties s.
func (s *Scope) Reset() {
	*s = Scope{keyRanges: s.keyRanges[:0], anchors: s.anchors[:0], segments: s.segments[:0]}
}

// Full appends queries that all attend to the next keys: bidirectional attention over an image or a
// window if the counts are equal, and cross-attention otherwise.
func (s *Scope) Full(queries, keys int) {
	for range queries {
		s.keyRanges = append(s.keyRanges, engine.Range{Start: s.keyCount, End: s.keyCount + keys})
		s.anchors = append(s.anchors, windowAnchor{s.keyCount, s.keyCount})
	}
	s.appendSegment(keySegment{rows: keys})
}

// Causal appends tokenCount tokens with a causal mask. If cache is not nil they also attend to its
// keys, and the next run appends them to it.
func (s *Scope) Causal(tokenCount int, cache *KVCache) {
	r := keySegment{cache: cache, rows: s.pastKeyCount + tokenCount}
	if cache != nil {
		r.cachedRows = cache.length
		r.prefixSource = cache.prefixSource
		cache.grow(r.rows)
		cache.prefixSource = nil
	}
	for i := range tokenCount {
		ownKey := s.keyCount + r.cachedRows + s.pastKeyCount + i
		s.keyRanges = append(s.keyRanges, engine.Range{Start: s.keyCount, End: ownKey + 1})
		s.anchors = append(s.anchors, windowAnchor{ownKey, ownKey})
	}
	s.pastKeyCount = 0
	s.appendSegment(r)
}

// AppendPastKeys appends keys that have no queries in this batch. They precede the tokens of the
// next call to [Scope.Causal].
func (s *Scope) AppendPastKeys(keys int) { s.pastKeyCount += keys }

// SetBidirectional lets a range of causal tokens attend to one another, as Gemma's image tokens do.
func (s *Scope) SetBidirectional(tokens engine.Range) {
	for i := tokens.Start; i < tokens.End; i++ {
		s.keyRanges[i].End = s.anchors[tokens.End-1].ownKey + 1
		s.anchors[i].firstRequiredKey = s.anchors[tokens.Start].ownKey
	}
}

// appendKeyRanges appends the key ranges of count queries, limited to a sliding window unless
// window is 0.
func (s *Scope) appendKeyRanges(keyRanges []engine.Range, first, count, window int) []engine.Range {
	for i := first; i < first+count; i++ {
		r := s.keyRanges[i]
		if a := s.anchors[i]; window > 0 {
			r.Start = max(r.Start, min(a.ownKey-window+1, a.firstRequiredKey))
		}
		keyRanges = append(keyRanges, r)
	}
	return keyRanges
}

func (s *Scope) appendSegment(r keySegment) {
	s.segments = append(s.segments, r)
	s.keyCount += r.cachedRows + r.rows
}

package tokenizer

import (
	"cmp"
	"container/heap"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// The word cache is direct-mapped: a slot holds the last encoded word with its hash,
// so it needs no lock.
const (
	cacheSlots     = 1 << 17
	maxCachedBytes = 64 // in one word
)

var cacheSeed = maphash.MakeSeed()

type cacheEntry struct {
	word string
	ids  []int32
}

const noToken = -1

// metaspace is how SentencePiece writes a space.
const metaspace = "▁"

// A bpe is a byte-pair encoding: a word starts as one symbol for each
// character, and the neighbors of lowest rank merge until none can.
type bpe struct {
	vocab   map[string]int32
	merges  map[[2]int32]mergeRule
	special map[int32]bool // ids that merging must never produce

	byteLevel    bool // the characters are the word's bytes, in the byte alphabet
	ignoreMerges bool // a word in the vocabulary is not merged from parts
	byteFallback bool // an unknown character is encoded as byte tokens such as <0xE2>
	unknown      int32
	fuseUnknown  bool
	// splitsBeforeMetaspace has the characters that no merge joins to a metaspace after them.
	splitsBeforeMetaspace map[rune]bool

	cache [cacheSlots]atomic.Pointer[cacheEntry]
}

type mergeRule struct{ rank, id int32 }

// appendWord splits word at boundaries that no merge crosses. In Gemma and Llama 2 a word is
// a whole paragraph, and only its pieces repeat often enough to be cached.
func (m *bpe) appendWord(ids []int32, word string) []int32 {
	for offset := 0; !m.byteLevel; offset += len(metaspace) {
		next := strings.Index(word[offset:], metaspace)
		if next < 0 {
			break
		}
		offset += next
		if last, _ := utf8.DecodeLastRuneInString(word[:offset]); offset > 0 && m.splitsBeforeMetaspace[last] {
			ids = m.appendPiece(ids, word[:offset])
			word = word[offset:]
			offset = 0
		}
	}
	return m.appendPiece(ids, word)
}

func (m *bpe) appendPiece(ids []int32, word string) []int32 {
	if len(word) > maxCachedBytes {
		return append(ids, m.encodeWord(word)...)
	}
	slot := &m.cache[maphash.String(cacheSeed, word)%cacheSlots]
	cached := slot.Load()
	if cached == nil || cached.word != word {
		cached = &cacheEntry{strings.Clone(word), m.encodeWord(word)}
		slot.Store(cached)
	}
	return append(ids, cached.ids...)
}

func (m *bpe) encodeWord(word string) []int32 {
	if m.byteLevel {
		word = encodeByteLevel(word)
	}
	if id, ok := m.vocab[word]; ok && m.ignoreMerges && !m.special[id] {
		return []int32{id}
	}
	return m.applyMerges(m.lookupSymbols(word))
}

// lookupSymbols returns the IDs of word's characters. One that the vocabulary cannot
// represent becomes the unknown token, or is dropped if there is none.
func (m *bpe) lookupSymbols(word string) []int32 {
	ids := make([]int32, 0, len(word))
	for _, r := range word {
		if id, ok := m.vocab[string(r)]; ok {
			ids = append(ids, id)
		} else if withBytes, ok := m.appendByteTokens(ids, r); ok {
			ids = withBytes
		} else if fused := m.fuseUnknown && len(ids) > 0 && ids[len(ids)-1] == m.unknown; m.unknown != noToken && !fused {
			ids = append(ids, m.unknown)
		}
	}
	return ids
}

// appendByteTokens encodes r as byte tokens, and reports whether that is possible.
func (m *bpe) appendByteTokens(ids []int32, r rune) ([]int32, bool) {
	if !m.byteFallback {
		return nil, false
	}
	for _, b := range []byte(string(r)) {
		id, ok := m.vocab[fmt.Sprintf("<0x%02X>", b)]
		if !ok {
			return nil, false
		}
		ids = append(ids, id)
	}
	return ids, true
}

// applyMerges applies the merges to ids, in place. A linked list and a heap keep it
// to O(n log n), since text without spaces is one word.
func (m *bpe) applyMerges(ids []int32) []int32 {
	n := len(ids)
	links := make([]struct{ prev, next int }, n)
	var pending mergeQueue
	pushCandidate := func(left int) {
		if left < 0 || links[left].next == n {
			return
		}
		pair := [2]int32{ids[left], ids[links[left].next]}
		if found, ok := m.merges[pair]; ok {
			heap.Push(&pending, mergeCandidate{found, left, pair})
		}
	}
	for i := range links {
		links[i].prev, links[i].next = i-1, i+1
		pushCandidate(i)
	}
	for len(pending) > 0 {
		c := heap.Pop(&pending).(mergeCandidate)
		right := links[c.left].next
		if right == n || c.pair != [2]int32{ids[c.left], ids[right]} {
			continue // one of the two has merged since
		}
		ids[c.left], ids[right] = c.rule.id, noToken
		next := links[right].next
		links[c.left].next = next
		if next < n {
			links[next].prev = c.left
		}
		pushCandidate(links[c.left].prev)
		pushCandidate(c.left)
	}
	merged := ids[:0]
	for i := 0; i < n; i = links[i].next {
		merged = append(merged, ids[i])
	}
	return merged
}

// A mergeCandidate is a merge that was possible when it was queued.
type mergeCandidate struct {
	rule mergeRule
	left int
	pair [2]int32
}

// A mergeQueue is a heap of candidates, by rank and then from left to right.
type mergeQueue []mergeCandidate

func (q mergeQueue) Len() int { return len(q) }
func (q mergeQueue) Less(i, j int) bool {
	return cmp.Or(int(q[i].rule.rank-q[j].rule.rank), q[i].left-q[j].left) < 0
}
func (q mergeQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *mergeQueue) Push(c any)   { *q = append(*q, c.(mergeCandidate)) }

func (q *mergeQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

package perceiver

import (
	"math/rand/v2"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// A Batch describes the images that a [Model] processes in one forward pass.
// Refill it between the runs of a plan.
type Batch struct {
	model *Model
	// The local rows are those being predicted. The global ones are each image's own
	// copy of its context, since their positions are relative to the image.
	local, global positionInputs
	context       nn.Selection
	cross         []crossKeys
	self          nn.Scope
}

// A positionInputs holds the learned position indices and the RoPE table of some rows.
type positionInputs struct {
	positions nn.Selection
	cosSin    engine.Matrix
}

// A crossKeys is the keys of one cross-attention block. Each block drops different rows.
type crossKeys struct {
	mask nn.Scope
	keys nn.Selection // from the global rows, and from the local ones
}

// A Span is the next tokens of one image.
type Span struct {
	Tokens int
	// Context is the image's rows of the context. With a cache, it is given only once.
	Context engine.Range
	// Cache, if set, holds the image's earlier tokens, and these tokens are appended to it.
	Cache *Cache
	// Dropout, if set, selects the positions of the prefix to drop.
	Dropout *rand.Rand
}

// NewBatch returns an empty batch.
func (m *Model) NewBatch() *Batch {
	b := &Batch{model: m, cross: make([]crossKeys, len(m.cross))}
	m.rotary.Append(&b.local.cosSin)
	m.rotary.Append(&b.global.cosSin)
	return b
}

// Reset empties b.
func (b *Batch) Reset() {
	for _, p := range []*positionInputs{&b.local, &b.global} {
		p.positions.Reset()
		p.cosSin.Reset()
	}
	for i := range b.cross {
		b.cross[i].mask.Reset()
		b.cross[i].keys.Reset()
	}
	b.context.Reset()
	b.self.Reset()
}

// Add appends a span. A context that is longer than the prefix is truncated from the left.
func (b *Batch) Add(s Span) {
	c := b.model.Config
	cache := s.Cache
	if cache == nil {
		cache = &Cache{cross: make([]*nn.KVCache, len(b.cross))}
	}
	rows := s.Tokens * c.Rows
	context := min(s.Context.Len()*c.Rows, c.Prefix)
	b.context.Take(0, s.Context.End*c.Rows-context, context)
	global := b.global.appendRows(b.model.rotary, c.Prefix-context, context)
	local := b.local.appendRows(b.model.rotary, c.Prefix+cache.rows, rows)
	cache.rows += rows

	for i := range b.cross {
		block := &b.cross[i]
		toDrop := int(c.Dropout * float64(c.Prefix))
		// Selection sampling, stopped early: the positions that hold context are dropped with
		// the same distribution as if toDrop were selected among the whole prefix.
		for row := range context {
			if s.Dropout != nil && s.Dropout.IntN(c.Prefix-row) < toDrop {
				toDrop--
				continue
			}
			block.keys.Take(0, global+row, 1)
			block.mask.AppendPastKeys(1)
		}
		block.keys.Take(1, local, rows)
		block.mask.Causal(rows, cache.cross[i])
	}
	b.self.Causal(rows, cache.self)
}

// appendRows appends rows at consecutive positions, and returns the index of the first.
func (p *positionInputs) appendRows(r *models.RoPE, start, rows int) (first int) {
	first = p.positions.Len()
	p.positions.Take(0, start, rows)
	for position := int32(start); position < int32(start+rows); position++ {
		r.Append(&p.cosSin, engine.Position{position, position, position})
	}
	return first
}

// A Cache holds the keys and values of an image that is being generated.
type Cache struct {
	rows  int
	cross []*nn.KVCache // one for each block
	self  *nn.KVCache
}

// NewCache returns an empty cache.
func (m *Model) NewCache(memory engine.Memory) *Cache {
	c := &Cache{self: nn.NewKVCache(memory, len(m.self), m.Config.HiddenSize)}
	for range m.cross {
		c.cross = append(c.cross, nn.NewKVCache(memory, 1, m.Config.HiddenSize))
	}
	return c
}

// Free releases c's memory.
func (c *Cache) Free() {
	for _, cache := range c.cross {
		cache.Free()
	}
	c.self.Free()
}

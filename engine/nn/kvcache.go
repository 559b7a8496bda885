package nn

import "sketchlab/engine"

// A KVCache holds one sequence's keys and values, for every layer. It grows as needed.
type KVCache struct {
	memory           engine.Memory
	layers, kvSize   int
	length, capacity int
	data             engine.Tensor // [layers, 2, capacity, kvSize]
	prefixSource     *KVCache      // holds the prefix until the next run copies it
}

// NewKVCache returns an empty cache for keys of kvSize elements: KV heads × head size.
func NewKVCache(m engine.Memory, layers, width int) *KVCache {
	return &KVCache{memory: m, layers: layers, kvSize: width}
}

// Reset empties c and keeps its memory.
func (c *KVCache) Reset() {
	c.length = 0
	c.prefixSource = nil
}

// CopyPrefix sets c to the first tokenCount tokens of source. Unless source is c, the copy is
// deferred to c's next run, so source may still receive those tokens earlier in that batch.
func (c *KVCache) CopyPrefix(source *KVCache, tokenCount int) {
	c.length = tokenCount
	if source != c && tokenCount > 0 {
		c.prefixSource = source
	}
}

// Free releases c's memory.
func (c *KVCache) Free() {
	c.data.Free()
	c.data = engine.Tensor{}
	c.length, c.capacity = 0, 0
}

// viewBlock returns tokens [start, end) of a layer.
func (c *KVCache) viewBlock(layer, start, end int) engine.KVBlock {
	keys, values := 2*layer*c.capacity, (2*layer+1)*c.capacity
	return engine.KVBlock{Keys: c.data.Slice(keys+start, keys+end), Values: c.data.Slice(values+start, values+end)}
}

// storeBlock copies src into a layer, from token index start on.
func (c *KVCache) storeBlock(layer, start int, src engine.KVBlock) {
	dst := c.viewBlock(layer, start, start+src.Keys.Rows)
	c.memory.Copy(dst.Keys, src.Keys)
	c.memory.Copy(dst.Values, src.Values)
}

// minGrowth, in elements, avoids frequent reallocation for small models.
const minGrowth = 64 << 10

// grow adds tokenCount to c's length, and reallocates if that exceeds its capacity.
func (c *KVCache) grow(tokenCount int) {
	if required := c.length + tokenCount; required > c.capacity {
		old := *c
		c.capacity = required + required/4 + max(32, minGrowth/(2*c.layers*c.kvSize))
		c.data = c.memory.New(2*c.layers*c.capacity, c.kvSize)
		if old.length > 0 && c.prefixSource == nil {
			for layer := range c.layers {
				c.storeBlock(layer, 0, old.viewBlock(layer, 0, old.length))
			}
		}
		old.Free()
	}
	c.length += tokenCount
}

package core

import (
	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// A cachedRunner runs the model without gradients, on sequences that have KV caches.
type cachedRunner struct {
	batch           *batch
	prefill, decode forwardPlan
	freeCaches      []*nn.KVCache
	hidden          engine.Matrix
}

type forwardPlan struct {
	plan   *nn.Plan
	hidden nn.Value
}

func newCachedRunner(m *Model) (r *cachedRunner, err error) {
	r = &cachedRunner{batch: newBatch(m)}
	for _, p := range []*forwardPlan{&r.prefill, &r.decode} {
		g := nn.NewGraph()
		g.DecodeMode = p == &r.decode
		p.hidden = r.batch.forward(g, 1).hidden[0]
		if p.plan, err = g.Compile(m.Backend, p.hidden); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// endSequence ends a sequence in the batch, and selects its last hidden state.
func (r *cachedRunner) endSequence(cache *nn.KVCache, positions ...engine.Position) {
	r.batch.endSequence(cache, positions)
	r.batch.addOutputs(1)
}

// runBatch empties the batch and returns each sequence's last hidden state, valid until the next call.
func (r *cachedRunner) runBatch(p forwardPlan) (engine.Matrix, error) {
	defer r.batch.reset()
	if r.batch.err != nil {
		return engine.Matrix{}, r.batch.err
	}
	if err := p.plan.Run(); err != nil {
		return engine.Matrix{}, err
	}
	p.plan.Read(&r.hidden, p.hidden)
	return r.hidden, nil
}

func (r *cachedRunner) acquireCache() *nn.KVCache {
	last := len(r.freeCaches) - 1
	if last < 0 {
		return r.batch.model.Language.NewKVCache(r.batch.model.Backend)
	}
	cache := r.freeCaches[last]
	r.freeCaches = r.freeCaches[:last]
	return cache
}

func (r *cachedRunner) releaseCache(cache *nn.KVCache) {
	cache.Reset()
	r.freeCaches = append(r.freeCaches, cache)
}

func (r *cachedRunner) free() {
	r.prefill.plan.Free()
	r.decode.plan.Free()
	for _, cache := range r.freeCaches {
		cache.Free()
	}
}

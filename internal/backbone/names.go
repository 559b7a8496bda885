package backbone

import (
	"slices"
	"strings"

	"sketchlab/engine/models"
	"sketchlab/engine/weights"
)

// The prefixes of our parameter names.
const (
	languagePrefix  = "model."
	connectorPrefix = "connector."
)

// A prefixMap maps prefixes of our parameter names to those of another layout. No
// key is a prefix of another, and an empty value changes nothing.
type prefixMap map[string]string

func (m prefixMap) mapName(name string) string {
	for from, to := range m {
		if rest, ok := strings.CutPrefix(name, from); ok && to != "" {
			return to + rest
		}
	}
	return name
}

// mapPrefix records where the checkpoint stores the parameters under prefix: under the
// first of candidates that has the named tensor, or else under candidates[0].
func (b *Backbone) mapPrefix(prefix, tensor string, candidates ...string) {
	stored := b.config.dir.Weights
	index := slices.IndexFunc(candidates, func(candidate string) bool { return stored != nil && stored.Has(candidate+tensor) })
	b.storedNames[prefix] = candidates[max(index, 0)]
}

// findWeights calls mapPrefix and returns the source of those parameters. With no
// candidates, or in a built-in model, they are newly initialized.
func (b *Backbone) findWeights(prefix, tensor string, candidates ...string) models.Source {
	if len(candidates) == 0 {
		return b.newSeededSource()
	}
	b.mapPrefix(prefix, tensor, candidates...)
	if b.config.builtin != nil {
		return b.newSeededSource()
	}
	return models.NewSource(b.backend, append(b.trainedStores(), renamedStore{b.config.dir.Weights, b.storedNames})...)
}

// newSeededSource returns the source of parameters that the pretrained checkpoint lacks.
func (b *Backbone) newSeededSource() models.Source {
	return models.NewSource(b.backend, b.trainedStores()...).Seeded(b.seed)
}

func (b *Backbone) trainedStores() []models.Store {
	if b.trained == nil {
		return nil
	}
	return []models.Store{b.trained}
}

// A renamedStore is a checkpoint indexed by our parameter names.
type renamedStore struct {
	checkpoint *weights.Checkpoint
	names      prefixMap
}

func (r renamedStore) Has(name string) bool      { return r.checkpoint.Has(r.names.mapName(name)) }
func (r renamedStore) Locate(name string) string { return r.checkpoint.Locate(r.names.mapName(name)) }

func (r renamedStore) Tensor(name string) (weights.Tensor, error) {
	return r.checkpoint.Tensor(r.names.mapName(name))
}

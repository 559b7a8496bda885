// Package memo memoizes functions of plain data.
package memo

import (
	"sync"

	"sketchlab/experiments/internal/identity"
)

// A Map holds the results of a function by the hash of its argument. The zero Map is
// empty, and safe for concurrent use.
type Map[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

// Get returns the value for argument, and calls compute if there is none. Errors are not
// stored. Calls are serialized, so compute must not use m.
func (m *Map[V]) Get(argument any, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := identity.Hash(argument)
	if value, ok := m.values[key]; ok {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	if m.values == nil {
		m.values = map[string]V{}
	}
	m.values[key] = value
	return value, nil
}

// Package mutate generates deterministic seed corpora for fuzz tests, so that a plain
// "go test" covers mutated input reproducibly.
package mutate

import (
	"math/rand/v2"
	"slices"
)

// Generate returns input and n mutated copies of it. Each has 1 to 3 edits: a flipped bit,
// or up to 8 bytes deleted or duplicated at another offset.
func Generate[T ~string | ~[]byte](input T, n int) []T {
	all := []T{input}
	random := rand.New(rand.NewPCG(uint64(len(input)), 1))
	for range n {
		b := slices.Clone([]byte(input))
		for edits := 1 + random.IntN(3); edits > 0 && len(b) > 0; edits-- {
			start := random.IntN(len(b))
			end := min(start+1+random.IntN(8), len(b))
			switch random.IntN(3) {
			case 0:
				b[start] ^= 1 << random.IntN(8)
			case 1:
				b = slices.Delete(b, start, end)
			default:
				b = slices.Insert(b, random.IntN(len(b)+1), b[start:end]...)
			}
		}
		all = append(all, T(b))
	}
	return all
}

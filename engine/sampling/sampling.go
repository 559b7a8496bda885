// Package sampling samples a token from logits.
package sampling

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// Config holds the sampling parameters. The zero value is greedy.
type Config struct {
	Temperature float64
	// TopK keeps that many of the most probable tokens, and TopP then keeps the smallest set whose
	// probability reaches it. 0 disables either.
	TopP float64
	TopK int
}

// ArgMax returns the first token with the maximum logit, and that logit.
func ArgMax(logits []float32) (best int32, maxLogit float32) {
	maxLogit = logits[0]
	for id, logit := range logits {
		if logit > maxLogit {
			best, maxLogit = int32(id), logit
		}
	}
	return best, maxLogit
}

// Sample returns the token for uniform, a random number in [0, 1).
func (c Config) Sample(logits []float32, uniform float64) int32 {
	best, maxLogit := ArgMax(logits)
	if c.Temperature == 0 {
		return best
	}
	buffer := candidatePool.Get().(*candidates)
	defer candidatePool.Put(buffer)
	*buffer = slices.Grow(*buffer, len(logits))
	tokens := buffer.selectTopK(logits, c.TopK)
	for i, token := range tokens {
		tokens[i].weight = math.Exp(float64(token.logit-maxLogit) / c.Temperature)
	}
	if c.TopP > 0 && c.TopP < 1 {
		tokens = tokens.selectTopP(c.TopP)
	}
	remaining := uniform * tokens.sumWeights()
	for _, token := range tokens {
		remaining -= token.weight
		if remaining < 0 {
			return token.id
		}
	}
	return best
}

type candidate struct {
	id     int32
	logit  float32
	weight float64
}

type candidates []candidate

// candidatePool reuses candidate slices, which take megabytes for a whole vocabulary.
var candidatePool = sync.Pool{New: func() any { return new(candidates) }}

// selectTopK fills c with the k most probable tokens, sorted, or with all, unsorted, if k is 0.
func (c candidates) selectTopK(logits []float32, k int) candidates {
	threshold := float32(math.Inf(-1))
	for id, logit := range logits {
		if logit <= threshold {
			continue
		}
		c = append(c, candidate{id: int32(id), logit: logit})
		if k > 0 && len(c)/2 == k {
			c = c.sortByLogit()[:k]
			threshold = c[k-1].logit
		}
	}
	if k > 0 {
		return c.sortByLogit()[:min(k, len(c))]
	}
	return c
}

// selectTopP returns the fewest tokens that hold a fraction p of the probability mass, sorted.
func (c candidates) selectTopP(p float64) candidates {
	mass := c.sumWeights()
	// A token with a weight below excess/len(c) is outside the nucleus and needs no sorting. Removing
	// such tokens raises that threshold, so this repeats while it removes over an eighth.
	for excess, previousCount := (1-p)*mass, math.MaxInt; len(c) < previousCount-previousCount/8; {
		previousCount = len(c)
		threshold := excess / float64(previousCount)
		c = slices.DeleteFunc(c, func(token candidate) bool { return token.weight < threshold })
		excess = c.sumWeights() - p*mass
	}
	remaining := p * mass
	for i, token := range c.sortByLogit() {
		remaining -= token.weight
		if remaining <= 0 {
			return c[:i+1]
		}
	}
	return c
}

func (c candidates) sumWeights() (sum float64) {
	for _, token := range c {
		sum += token.weight
	}
	return sum
}

// sortByLogit sorts c by descending logit, breaking ties by ID.
func (c candidates) sortByLogit() candidates {
	slices.SortFunc(c, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.logit, a.logit), int(a.id-b.id)) })
	return c
}

package main

import "sketchlab/internal/randommodel"

// A cost is the useful work in one timing: the FLOPs of matrix products,
// attention's included, and the bytes that must be read from memory.
type cost struct {
	flops, bytes float64
	// stored is the size of the weights and the KV cache, for a decoding workload that
	// has a memory target.
	stored float64
}

// estimateCost returns zero for a computation that has no cost model.
func estimateCost(w computation) cost {
	if c, ok := w.(interface{ estimateCost() cost }); ok {
		return c.estimateCost()
	}
	return cost{}
}

// countBodyWeights counts the elements of the language model's matrices, without the embeddings and the LM head.
func countBodyWeights(q qwen) float64 {
	return float64(q.Layers * q.HiddenSize * (2*q.HiddenSize + 2*q.KVSize() + 3*q.IntermediateSize))
}

func countHeadWeights(q qwen) float64 { return float64(q.VocabSize * q.HiddenSize) }

// countAttentionFLOPs is for the given number of query-key pairs in each layer.
func countAttentionFLOPs(s transformerSize, pairs int) float64 {
	return 4 * float64(s.Layers*s.HiddenSize) * float64(pairs)
}

// countForwardFLOPs is for one sequence of tokenCount tokens, with logits at logitCount of them.
func countForwardFLOPs(q qwen, tokenCount, logitCount int) float64 {
	return 2*countBodyWeights(q)*float64(tokenCount) + countAttentionFLOPs(q.TransformerSize, tokenCount*tokenCount/2) + 2*countHeadWeights(q)*float64(logitCount)
}

// estimateStepCost is for one decoding step of a batch with tokenCount cached tokens per sequence.
// A weight takes two bytes, and a cached element four.
func estimateStepCost(q qwen, batch, tokenCount int, logits bool) cost {
	weights := countBodyWeights(q)
	if logits {
		weights += countHeadWeights(q)
	}
	return cost{
		flops: float64(batch) * (2*weights + countAttentionFLOPs(q.TransformerSize, tokenCount)),
		bytes: 2*weights + countCacheBytes(q, batch*tokenCount),
	}
}

func countCacheBytes(q qwen, tokenCount int) float64 {
	return float64(tokenCount * q.Layers * 2 * q.KVSize() * 4)
}

const patchValues = 3 * randommodel.PatchSize * randommodel.PatchSize

func countViTFLOPs(v randommodel.ViT) float64 {
	n := v.SequenceLength()
	return float64(2*n*v.HiddenSize*(patchValues+v.Layers*(4*v.HiddenSize+2*v.IntermediateSize))) + countAttentionFLOPs(v.TransformerSize, n*n)
}

// countTowerFLOPs includes the merger. One layer in eight attends beyond its window.
func countTowerFLOPs(q qwen, tokens int) float64 {
	const window = 64 // patches
	t := q.Tower
	n := 4 * tokens
	full := (t.Layers + 7) / 8
	keys := (full*n + (t.Layers-full)*window) / t.Layers
	return float64(2*n*t.HiddenSize*(patchValues+t.Layers*(4*t.HiddenSize+3*t.IntermediateSize)+4*t.HiddenSize+q.HiddenSize)) + countAttentionFLOPs(t, n*keys)
}

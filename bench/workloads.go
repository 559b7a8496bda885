package main

import (
	"slices"

	"sketchlab/decoders/sketchpad/vae"
	"sketchlab/internal/randommodel"
)

type (
	qwen            = randommodel.Qwen
	transformerSize = randommodel.TransformerSize
)

var (
	// minimalTower is for the models whose tower is not timed.
	minimalTower = transformerSize{HiddenSize: 32, IntermediateSize: 32, Layers: 1, Heads: 1}

	tiny   = qwen{TransformerSize: transformerSize{HiddenSize: 128, IntermediateSize: 384, Layers: 4, Heads: 4}, KVHeads: 2, VocabSize: 512, Tied: true, Tower: minimalTower}
	halfB  = qwen{TransformerSize: transformerSize{HiddenSize: 896, IntermediateSize: 4864, Layers: 24, Heads: 14}, KVHeads: 2, VocabSize: 151936, Tied: true, Tower: minimalTower}
	threeB = withTower(randommodel.Qwen3B, minimalTower)

	// The paper's three networks at an eighth of their hidden size and a seventh of their
	// depth. The vocabulary size preserves the LM head's fraction of the FLOPs.
	scaled7B = qwen{
		TransformerSize: transformerSize{HiddenSize: 448, IntermediateSize: 2368, Layers: 4, Heads: 7}, KVHeads: 1, VocabSize: 2715,
		Tower: transformerSize{HiddenSize: 160, IntermediateSize: 428, Layers: 5, Heads: 2},
	}
	scaledSigLIP = randommodel.ViT{TransformerSize: transformerSize{HiddenSize: 144, IntermediateSize: 538, Layers: 4, Heads: 2}, ImageSize: 384}

	smallVAE = vae.Config{BlockChannels: []int{16, 32, 32}, Layers: 1, LatentChannels: 8, Groups: 4}
	sdxlVAE  = vae.Config{BlockChannels: []int{128, 256, 512, 512}, Layers: 2, LatentChannels: 4, Groups: 32, Attention: true}
)

func withTower(q qwen, tower transformerSize) qwen {
	q.Tower = tower
	return q
}

// The implementations' names. PyTorch's scripts get them as arguments, with a setting.
const (
	sketchlabName = "sketchlab"
	tuned         = "PyTorch tuned"
	recipe        = "PyTorch recipe"
	llamaCPP      = "llama.cpp"
)

const (
	f32, f32Compiled   = "float32", "float32 compiled"
	bf16, bf16Compiled = "bfloat16", "bfloat16 compiled"
	f32Packed, f16     = "float32 packed", "float16"
)

func withBaselines(baselines ...implementation) []implementation {
	return append([]implementation{{name: sketchlabName, settings: []string{""}}}, baselines...)
}

var (
	trainers = withBaselines(
		implementation{name: tuned, settings: []string{f32, f32Compiled, bf16}, extraSettings: []string{bf16Compiled}, minSpeedup: 1.25, maxMemoryRatio: 0.85},
		implementation{name: recipe, settings: []string{f32, bf16}})
	untargetedTrainers     = withBaselines(implementation{name: tuned, settings: []string{f32, bf16}, extraSettings: []string{f32Compiled, bf16Compiled}})
	prefillImplementations = withBaselines(implementation{name: tuned, settings: []string{f32, f32Compiled, bf16}, extraSettings: []string{bf16Compiled}, minSpeedup: 1.15})

	tinyDecoder  = implementation{name: tuned, settings: []string{f32, f32Compiled}, extraSettings: []string{f32Packed, f16, bf16, bf16Compiled}, minSpeedup: 5}
	largeDecoder = implementation{name: tuned, settings: []string{f32Packed, f16, "float16 compiled", bf16}, extraSettings: []string{f32, f32Compiled, bf16Compiled}, minSpeedup: 1.5}
	batchDecoder = implementation{name: tuned, settings: []string{f32Packed, bf16}, extraSettings: []string{f32, f32Compiled, f16, bf16Compiled}}
	llama        = implementation{name: llamaCPP, settings: []string{"f16 -fa on", "f16 -fa off"}, extraSettings: []string{"bf16 -fa on", "bf16 -fa off"}, minSpeedup: 1}
	// From 32 rows on it uses BLAS, unless -ub splits the batch.
	batchLlama = implementation{name: llamaCPP, settings: []string{"f16 -fa on -ub 22"}, extraSettings: slices.Concat(llama.settings, llama.extraSettings)}
)

// cpuWorkloads is what runs by default.
var cpuWorkloads = []workload{
	{Name: "sweep", Work: &sweep{study: study{Model: scaled7B, Side: 448, Items: 8}, Encoder: scaledSigLIP, Samples: 16, Batch: 4, Thought: 32, Response: 150, Tokens: []int{9, 27}, Weights: []float64{0.1, 0.3, 0.5}},
		implementations: withBaselines(
			implementation{name: tuned, settings: []string{f32Packed, bf16}, extraSettings: []string{f32, f32Compiled}, minSpeedup: 1.4},
			implementation{name: recipe, settings: []string{f32, bf16}, minSpeedup: 3})},
	{Name: "evaluate", Work: &evaluation{study: study{Model: scaled7B, Side: 224, Items: 200}, Shortest: 20, Longest: 400, Unbatched: 25},
		implementations: []implementation{
			{name: sketchlabName, settings: []string{"batch=64", "batch=16"}},
			{name: "PyTorch batched", settings: []string{"float32 batch=200", "float32 packed batch=200", "bfloat16 batch=200"},
				extraSettings: []string{"float32 batch=100", "float32 packed batch=100", "float32 packed batch=50", "float32 compiled batch=200"}, minSpeedup: 2},
			{name: "PyTorch one at a time", settings: []string{"float32 batch=1", "float16 compiled batch=1"},
				extraSettings: []string{"float32 packed batch=1", "bfloat16 batch=1", "float16 batch=1"}, minSpeedup: 4},
			{name: sketchlabName + " one at a time", settings: []string{"batch=1"}, minSpeedup: 4},
		}},

	{Name: "train tiny", Work: &training{Model: tiny, Sequences: 32, Length: 96, Supervised: 48, Passes: 1, Repeats: 12}, implementations: trainers, utilization: 0.8},
	{Name: "train 0.5B", Work: &training{Model: halfB, Sequences: 1, Length: 600, Supervised: 290, Passes: 1, Repeats: 2}, implementations: trainers, utilization: 0.8},
	{Name: "train self-fed", Work: &training{Model: scaled7B, Sequences: 8, Length: 300, Supervised: 100, Latents: 27, Passes: 1, Repeats: 2}, implementations: untargetedTrainers},
	{Name: "train LoRA 0.5B", Work: &training{Model: halfB, Sequences: 1, Length: 300, Supervised: 145, Rank: 16, Passes: 1, Repeats: 2}, implementations: untargetedTrainers},

	{Name: "decode tiny", Work: &generation{Model: tiny, Prompt: 32, Response: 128, Repeats: 10}, implementations: withBaselines(tinyDecoder, llama, implementation{name: recipe, settings: []string{f32}})},
	{Name: "decode tiny, latent", Work: &generation{Model: tiny, Prompt: 32, Response: 128, Latent: true, Repeats: 10}, implementations: withBaselines(tinyDecoder)},
	{Name: "decode 0.5B", Work: &generation{Model: halfB, Prompt: 32, Response: 32, Repeats: 2}, implementations: withBaselines(largeDecoder, llama), utilization: 0.85},
	{Name: "decode 0.5B, latent", Work: &generation{Model: halfB, Prompt: 32, Response: 27, Latent: true, Repeats: 2}, implementations: withBaselines(largeDecoder), utilization: 0.85},
	{Name: "decode 0.5B, batch 8", Work: &decoding{Model: halfB, Batch: 8, Prompt: 16, Response: 12, Repeats: 1}, implementations: withBaselines(batchDecoder, batchLlama)},
	{Name: "decode 0.5B, batch 64", Work: &decoding{Model: halfB, Batch: 64, Prompt: 4, Response: 8, Repeats: 1}, implementations: withBaselines(batchDecoder, batchLlama)},

	{Name: "encode siglip2", Work: &encoding{ViT: randommodel.SigLIP, Repeats: 3}, implementations: prefillImplementations},
	{Name: "encode clip", Work: &encoding{ViT: randommodel.CLIP, Repeats: 3}, implementations: prefillImplementations},
	{Name: "encode qwenvit", Work: &encoding{Qwen: withTower(oneLayer7B, randommodel.QwenTower), Repeats: 3}, implementations: prefillImplementations},
	{Name: "prefill 0.5B", Work: &prefill{Model: halfB, Rows: 50, Cols: 80, Repeats: 1}, implementations: prefillImplementations},
}

// oneLayer7B holds a tower whose merger's output has 7B's hidden size.
var oneLayer7B = qwen{TransformerSize: transformerSize{HiddenSize: 3584, IntermediateSize: 32, Layers: 1, Heads: 28}, KVHeads: 4, VocabSize: 512, Tied: true}

var gpuDecoder = implementation{name: tuned, settings: []string{bf16, "bfloat16 graphed"}, extraSettings: []string{bf16Compiled}}

// gpuWorkloads is what runs by default with -device cuda.
var gpuWorkloads = []workload{
	{Name: "train 3B", Work: &training{Model: threeB, Sequences: 2, Length: 1024, Supervised: 512, Passes: 8, Repeats: 3},
		implementations: withBaselines(implementation{name: tuned, settings: []string{bf16, bf16Compiled}}, implementation{name: recipe, settings: []string{bf16}, minSpeedup: 1.5}), utilization: 0.45},
	{Name: "decode 3B", Work: &decoding{Model: threeB, Batch: 1, Prompt: 100, Response: 64, Repeats: 3}, implementations: withBaselines(gpuDecoder, implementation{name: recipe, settings: []string{bf16}})},
	{Name: "decode 3B, batch 64", Work: &decoding{Model: threeB, Batch: 64, Prompt: 100, Response: 64, Repeats: 3}, implementations: withBaselines(gpuDecoder)},
}

var (
	vaeImplementations = withBaselines(implementation{name: tuned, settings: []string{"float32 channels_last", f32, "float32 channels_last compiled"}})
	headTrainers       = withBaselines(implementation{name: tuned, settings: []string{f32, f32Compiled, bf16}})
	headDecoders       = withBaselines(implementation{name: tuned, settings: []string{f32, bf16}})
)

// optionalWorkloads have no targets. Latent Sketchpad's "paper" shapes are those for Gemma.
var optionalWorkloads = []workload{
	// The toy workloads are for "scripts/gpucheck rehearse".
	{Name: "train toy", Work: &training{Model: tiny, Sequences: 2, Length: 12, Supervised: 6, Passes: 2, Repeats: 2}, implementations: untargetedTrainers},
	{Name: "decode toy", Work: &decoding{Model: tiny, Batch: 2, Prompt: 4, Response: 6, Repeats: 2}, implementations: withBaselines(batchDecoder)},
	{Name: "decode tiny, batch 8", Work: &decoding{Model: tiny, Batch: 8, Prompt: 32, Response: 128, Repeats: 5}, implementations: withBaselines(batchDecoder, batchLlama)},
	{Name: "sketchpad vae decode small", Work: &vaeDecoding{vaeBatch{smallVAE, 48, 16, 11}}, implementations: vaeImplementations},
	{Name: "sketchpad vae decode paper", Work: &vaeDecoding{vaeBatch{sdxlVAE, 224, 1, 3}}, implementations: vaeImplementations},
	{Name: "sketchpad decoder small", Work: &sketchTraining{vaeBatch{smallVAE, 48, 4, 11}, "small", 6, 4, 16, 1, 1, 128}, implementations: vaeImplementations},
	{Name: "sketchpad decoder paper", Work: &sketchTraining{vaeBatch{sdxlVAE, 224, 1, 2}, "paper", 16, 1, 1152, 12, 8, 3072}, implementations: vaeImplementations},
	{Name: "sketchpad head train small", Work: &visionHead{Input: 64, HiddenSize: 64, Heads: 4, Grid: 6, Batch: 16, Repeats: 11}, implementations: headTrainers},
	{Name: "sketchpad head train paper", Work: &visionHead{Input: 3840, HiddenSize: 1152, Heads: 16, Grid: 16, Batch: 1, Repeats: 3}, implementations: headTrainers},
	{Name: "sketchpad head decode small", Work: &visionHead{Input: 64, HiddenSize: 64, Heads: 4, Grid: 6, Batch: 1, Response: 36, Repeats: 11}, implementations: headDecoders},
	{Name: "sketchpad head decode paper", Work: &visionHead{Input: 3840, HiddenSize: 1152, Heads: 16, Grid: 16, Batch: 1, Response: 48, Repeats: 3}, implementations: headDecoders},
}

func listWorkloads() []workload { return slices.Concat(cpuWorkloads, gpuWorkloads, optionalWorkloads) }

func (w workload) supportsDevice(device string) bool {
	if device == "cpu" {
		return !slices.ContainsFunc(gpuWorkloads, func(large workload) bool { return large.Name == w.Name })
	}
	switch w.Work.(type) {
	case *training, *decoding:
		return true
	}
	return false
}

package preflight

import (
	"slices"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/experiments/config"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
)

// These constants were fitted to the runs listed in docs/long-runs.md.
const (
	// ProgramBytes is the memory of the program itself, a tokenizer and the kernels' scratch space.
	ProgramBytes = 40e6
	// CUDABytes allows for CUDA's context and libraries, on the GPU and again on the host. No
	// figure for a GPU has been fitted.
	CUDABytes = 1.5e9
	// heapGrowthFactor is how far Go's collector lets the heap outgrow the live data.
	heapGrowthFactor = 2
	// A tower's workspace is towerWorkspaceFactor times the features that a pass makes, and a
	// pass takes images until it makes about towerPassElements elements.
	towerWorkspaceFactor, towerPassElements = 12, 2 << 20
)

// baseMemory is the bytes that a model needs to read images and text.
type baseMemory struct {
	weights, features float64
	host              float64 // in host memory, if the rest is on a GPU
}

// stageMemory is the bytes that a stage needs.
type stageMemory struct {
	base                               baseMemory
	optimizer                          float64
	activations, recomputedActivations float64
	checkpoint                         float64 // on disk
}

// evalMemory is the bytes that a decoding needs.
type evalMemory struct {
	base        baseMemory
	workspace   float64 // including the KV cache
	imageLimits string
}

// An estimator predicts the peak memory of a machine's ranks, or of one GPU. Activations are
// measured on the graphs that will run.
type estimator struct {
	model       *model.Model
	budget      Budget
	lengths     lengthStats
	isFineTuned bool // an earlier stage has made the language model's weights float32
}

func (e estimator) estimateStage(s plan.Stage) (memory stageMemory, err error) {
	var trainable []*nn.Param // of the backbone
	for _, name := range s.Settings.Train.Trains {
		trainable = append(trainable, e.model.ListParams(name, s.Settings.Train.LoRA)...)
	}
	memory.optimizer, memory.checkpoint = e.estimateOptimizer(s, trainable)
	if s.Objective == plan.PartTaskObjective {
		e.lengths = lengthStats{}
		memory.base = e.estimateBase(0, 0)
		return memory, nil
	}
	// While one step runs, the next is queued and a third is being collated.
	batchSize := e.budget.getShardSize(s.Corpus.BatchSize)
	memory.base = e.estimateBase(e.countWeightBytes(s.IsFullFineTune()), min(s.Corpus.SampleCount, max(3*batchSize, features.ChunkSize)))
	if memory.activations, err = e.estimateActivations(s, trainable, false); err != nil {
		return memory, err
	}
	memory.recomputedActivations, err = e.estimateActivations(s, trainable, true)
	return memory, err
}

// estimateOptimizer returns the bytes of the trainable weights with their gradients and
// optimizer state, and of their checkpoint.
func (e estimator) estimateOptimizer(s plan.Stage, trainable []*nn.Param) (optimizerBytes, checkpointBytes float64) {
	for _, part := range e.model.Parts {
		trainable = slices.Concat(trainable, part.Params)
	}
	var total, largest float64
	for _, p := range trainable {
		total += float64(p.Value.Len())
		largest = max(largest, float64(p.Value.Len()))
	}
	if s.TrainsAny(config.Projector) { // the encoder's feature size is not known yet
		hiddenSize := float64(e.model.Backbone.Language.Config.HiddenSize)
		total += hiddenSize * hiddenSize
	}
	// A trainable weight is a float32, with a gradient and two moments. Ranks shard those three.
	optimizerBytes = 4*total + 12*total/float64(e.budget.rankCount)
	if e.budget.rankCount > 1 { // one whole gradient, before it is reduced
		optimizerBytes += 4 * largest
	}
	if e.budget.isGPU() { // the backend's own buffer for a weight's gradient
		optimizerBytes += 4 * largest
	}
	return e.budget.sumOverRanks(optimizerBytes), 4 * total
}

// estimateActivations returns the bytes of the largest micro-batch.
func (e estimator) estimateActivations(s plan.Stage, trainable []*nn.Param, recompute bool) (float64, error) {
	options := s.Settings.Train.ExecutionOptions
	batchSize := e.budget.getShardSize(s.Corpus.BatchSize)
	batchTokens := e.lengths.estimateBatchTokens(batchSize)
	tokenCount := max(e.lengths.maxTokens, min(batchTokens, options.MicroBatchTokens))
	if options.MicroBatchSize > 0 {
		tokenCount = e.lengths.estimateBatchTokens(min(options.MicroBatchSize, batchSize))
	}
	reusesGradients := e.budget.rankCount == 1 && tokenCount >= batchTokens && len(trainable) > 0
	if len(trainable) == 0 && s.TrainsAny(config.Projector) {
		// The projector does not exist yet. The embeddings need the same backward pass.
		trainable = []*nn.Param{e.model.Backbone.Language.Embeddings}
	}
	measured := *e.model.Core
	measured.Recompute = recompute
	shape := e.lengths.getBatchShape(tokenCount)
	workspace, err := measured.TrainingWorkspaceBytes(shape, trainable, reusesGradients)
	if err != nil {
		return 0, err
	}
	total := float64(workspace) + e.countOperandBytes(tokenCount)
	if e.lengths.hasSelfFedSpan { // a rollout without gradients comes first, and keeps its KV cache
		rollout, err := measured.PrefillWorkspaceBytes(shape)
		if err != nil {
			return 0, err
		}
		total += float64(rollout) + e.countKVCacheBytes(tokenCount)
	}
	return e.budget.sumOverRanks(total), nil
}

// estimateEval assumes that every response reaches max_tokens.
func (e estimator) estimateEval(planned plan.Eval) (evalMemory, error) {
	batchSize := min(planned.Settings.BatchSize, e.budget.getShardSize(planned.Items.Len()))
	promptTokens := e.lengths.estimateBatchTokens(batchSize)
	prefillTokens := min(promptTokens, core.PrefillTokens+e.lengths.maxTokens)
	prefill, err := e.model.Core.PrefillWorkspaceBytes(e.lengths.getBatchShape(prefillTokens))
	kvCache := e.countKVCacheBytes(promptTokens + batchSize*planned.Settings.MaxTokens)
	return evalMemory{
		base:      e.estimateBase(e.countWeightBytes(false), batchSize),
		workspace: e.budget.sumOverRanks(float64(prefill) + e.countOperandBytes(prefillTokens) + kvCache),
	}, err
}

// countWeightBytes counts the language model's weights in their stored type. isCopied says
// that the optimizer makes its own float32 copy, and a GPU then holds no other. On the CPU
// the weights are memory-mapped, and few pages of an untied embedding table are ever read.
func (e estimator) countWeightBytes(isCopied bool) (total float64) {
	language := e.model.Backbone.Language
	hasGrownVocabulary := language.Config.VocabSize > e.model.Source.Summary.VocabSize
	for _, p := range e.model.ListParams(config.LLM, config.LoRA{}) {
		elementSize := p.Value.Type.Size()
		if e.isFineTuned {
			elementSize = engine.F32.Size()
		}
		switch {
		case e.budget.isGPU() && isCopied:
			elementSize = 0
		case e.budget.isGPU():
		case hasGrownVocabulary && !e.isFineTuned && (p == language.Embeddings || p == language.Head):
			elementSize *= 1 + e.budget.localRankCount // the stored table, and each rank's longer copy
		case p == language.Embeddings && !language.Config.TiedEmbeddings && !isCopied:
			elementSize = 0
		}
		total += float64(elementSize * p.Value.Len())
	}
	return total
}

// estimateBase adds to the language model's weights the program, the tower, the features of
// sequenceCount sequences, and the tower's workspace for them.
func (e estimator) estimateBase(weightBytes float64, sequenceCount int) baseMemory {
	featureSize := float64(e.model.Backbone.Connector.InputSize())
	elementCount := float64(sequenceCount) * e.lengths.getMean(e.lengths.total.ImageTokens) * featureSize
	featureBytes := 4 * heapGrowthFactor * elementCount
	towerWorkspace := 4 * towerWorkspaceFactor * max(float64(e.lengths.maxImageTokens)*featureSize, min(elementCount, towerPassElements))
	weightBytes += float64(e.model.Backbone.TowerBytes())
	if e.budget.isGPU() {
		host := float64(e.budget.localRankCount) * (ProgramBytes + CUDABytes + featureBytes)
		return baseMemory{weights: weightBytes + CUDABytes, features: towerWorkspace, host: host}
	}
	return baseMemory{weights: weightBytes + e.budget.sumOverRanks(ProgramBytes), features: e.budget.sumOverRanks(featureBytes + towerWorkspace)}
}

// countOperandBytes counts the bf16 copies that a GPU makes for one layer's matmuls.
func (e estimator) countOperandBytes(tokenCount int) float64 {
	if !e.budget.isGPU() {
		return 0
	}
	return 8 * float64(tokenCount) * float64(e.model.Backbone.Language.Config.IntermediateSize)
}

func (e estimator) countKVCacheBytes(tokenCount int) float64 {
	c := e.model.Backbone.Language.Config
	return 4 * 2 * float64(c.Layers*c.KVHeads*c.HeadSize) * float64(tokenCount)
}

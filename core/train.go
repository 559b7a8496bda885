package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/plugins"
)

// A Trainer is an optimizer that minimizes the next-token loss plus λ times the latent
// loss. The first is a mean over a step's supervised tokens and the second over its
// latents, so neither depends on how the step is split into micro-batches or across
// ranks. Each rank passes its own sequences, and gets the metrics of all.
type Trainer struct {
	*optim.AdamW
	// MeanPerSample makes both losses of a step a mean over its sequences of each one's own
	// mean, in which a sequence without latents counts as 0. A pass then holds one sequence.
	MeanPerSample bool

	ranks      *ranks.Group
	objective  *objective
	lambda     float64
	runner     *cachedRunner
	plans      map[planKey]*nn.Plan
	activePlan *nn.Plan // the only one that holds memory
}

// ErrEmptyBatch says that no rank has a sequence.
var ErrEmptyBatch = errors.New("the batch has no training sequences")

type planKey struct {
	passCount int
	training  bool
}

// StepMetrics describes a training step or a validation.
type StepMetrics struct {
	Loss, TextLoss, LatentLoss float64 // Loss = TextLoss + λ·LatentLoss
	GradNorm                   float64 // before clipping
	LearningRate               float64 // of the first group
	// TargetSpread is the variance of the projected targets between spans.
	TargetSpread float64
	// TokenCount includes unsupervised tokens.
	TokenCount, SequenceCount int
	// SupervisedCount and LatentCount are the denominators of TextLoss and LatentLoss.
	SupervisedCount, LatentCount int
}

// NewTrainer makes the parameters in c's groups trainable until Close. loss may be
// nil if no span has targets.
func NewTrainer(m *Model, loss plugins.Loss, lambda float64, c optim.Config) (*Trainer, error) {
	runner, err := newCachedRunner(m)
	if err != nil {
		return nil, err
	}
	return &Trainer{AdamW: optim.New(m.Backend, c), ranks: c.Ranks, objective: newObjective(m, loss), lambda: lambda, runner: runner, plans: map[planKey]*nn.Plan{}}, nil
}

// Step takes one optimizer step. A loss or gradient that is not finite is an
// error, and leaves the weights unchanged.
func (t *Trainer) Step(microBatches [][]plugins.Sequence) (StepMetrics, error) {
	metrics, err := t.runBatches(microBatches, true)
	if err == nil {
		metrics.GradNorm, metrics.LearningRate, err = t.Update()
	}
	if err != nil {
		t.ZeroGrad()
	} else if head := t.objective.head.part; head != nil {
		err = head.PushWeights()
	}
	return metrics, err
}

// Validate computes the losses and changes nothing.
func (t *Trainer) Validate(batches [][]plugins.Sequence) (StepMetrics, error) {
	return t.runBatches(batches, false)
}

func (t *Trainer) runBatches(batches [][]plugins.Sequence, training bool) (m StepMetrics, err error) {
	if err := t.countTokens(&m, slices.Concat(batches...)); err != nil {
		return m, err
	}
	perSample := t.MeanPerSample && training
	if perSample {
		batches = slices.Collect(slices.Chunk(slices.Concat(batches...), 1))
	}
	o := t.objective
	o.head.input.Training = training

	// Gradients are reduced during the backward pass, so in training all ranks run the
	// same plans in lockstep. A rank with fewer micro-batches runs them on no rows.
	var lockstep *ranks.Group
	if training {
		lockstep = t.ranks
	}
	batchCount, err := ranks.AllReduceMax(lockstep, len(batches))
	if err != nil {
		return m, err
	}
	var reusableGradients engine.Tensor
	if training && batchCount == 1 { // later micro-batches would need their own memory anyway
		reusableGradients = t.GradientBuffer()
	}
	for _, sequences := range slices.Concat(batches, make([][]plugins.Sequence, batchCount-len(batches))) {
		tokenCount, latentCount := m.SupervisedCount, m.LatentCount
		if perSample {
			tokenCount, latentCount = countSupervised(slices.Concat(sequences...)...)
			tokenCount, latentCount = tokenCount*m.SequenceCount, latentCount*m.SequenceCount
		}
		perToken, perLatent := 1/float64(max(tokenCount, 1)), 1/float64(max(latentCount, 1))
		o.textLoss.Weight = float32(perToken)
		o.latentLoss.Weight = float32(t.lambda * perLatent)
		o.projectedLoss.Weight = o.latentLoss.Weight
		if err := t.runMicroBatch(sequences, training, lockstep, reusableGradients); err != nil {
			return m, err
		}
		m.TextLoss += o.textLoss.Sum * perToken
		m.LatentLoss += (o.latentLoss.Sum + o.projectedLoss.Sum) * perLatent
	}
	if err := ranks.AllReduceSum(t.ranks, &m.TextLoss, &m.LatentLoss); err != nil {
		return m, err
	}
	m.Loss = m.TextLoss + t.lambda*m.LatentLoss
	if m.TargetSpread, err = o.targetVariance.ReduceAndReset(t.ranks); err != nil {
		return m, err
	}
	return m, checkFinite("the loss", m.Loss)
}

// countTokens sets the counts in m, summed over all ranks.
func (t *Trainer) countTokens(m *StepMetrics, sequences []plugins.Sequence) error {
	for _, sequence := range sequences {
		if !hasPrompt(sequence) {
			return errors.New("a training sequence has no prompt")
		}
		m.TokenCount += sequence.Len()
	}
	m.SequenceCount = len(sequences)
	m.SupervisedCount, m.LatentCount = countSupervised(slices.Concat(sequences...)...)
	if err := ranks.AllReduceSum(t.ranks, &m.SupervisedCount, &m.LatentCount, &m.TokenCount, &m.SequenceCount); err != nil || m.TokenCount > 0 {
		return err
	}
	return ErrEmptyBatch
}

func (t *Trainer) runMicroBatch(sequences []plugins.Sequence, training bool, lockstep *ranks.Group, reusableGradients engine.Tensor) error {
	rolledOut, err := t.runner.rollOut(sequences)
	if err != nil {
		return err
	}
	passCount, err := ranks.AllReduceMax(lockstep, t.objective.packSequences(sequences, rolledOut))
	if err := cmp.Or(err, t.objective.batch.err); err != nil {
		return err
	}
	if err := t.activatePlan(planKey{passCount, training}); err != nil {
		return err
	}
	t.activePlan.ReuseGradientBuffer(reusableGradients)
	t.activePlan.Reserve() // outside the lockstep, where running out of memory would abort the job
	return lockstep.RunInLockstep(t.activePlan.Run)
}

// activatePlan compiles a plan on first use, and frees the previous plan's memory.
func (t *Trainer) activatePlan(key planKey) (err error) {
	if t.plans[key] == nil {
		if t.plans[key], err = t.objective.compilePlan(key); err != nil {
			return err
		}
	}
	if t.activePlan != nil && t.activePlan != t.plans[key] {
		t.activePlan.Free()
	}
	t.activePlan = t.plans[key]
	return nil
}

// Close releases all but the trained weights, which are frozen again.
func (t *Trainer) Close() {
	t.Free()
	t.runner.free()
	if t.activePlan != nil {
		t.activePlan.Free()
	}
}

func checkFinite(name string, v float64) error {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return fmt.Errorf("%s is %v", name, v)
	}
	return nil
}

// Package optim implements AdamW with a learning rate schedule.
package optim

import (
	"fmt"
	"math"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/ranks"
)

// Config holds the hyperparameters of AdamW and its schedule.
type Config struct {
	Groups []ParamGroup
	Steps  int
	// Warmup is the fraction of Steps over which learning rates rise linearly from zero.
	Warmup float64
	// Schedule is "constant", or "cosine" to decay to zero after the warmup.
	Schedule string
	// WeightDecay applies to matrices, and not to biases and norms.
	WeightDecay           float64
	Beta1, Beta2, Epsilon float64
	// Clip is the maximum global gradient norm. 0 disables clipping.
	Clip float64
	// Ranks, unless nil, are the data-parallel ranks, and Collective connects their backends. Each
	// rank holds one shard of the gradient and of the optimizer state.
	Ranks      *ranks.Group
	Collective engine.Collective
}

// A ParamGroup is parameters that share a learning rate.
type ParamGroup struct {
	Params       []*nn.Param
	LearningRate float64
}

// computeScheduleFactor returns the factor of every learning rate after stepCount steps.
func (config Config) computeScheduleFactor(stepCount int) float64 {
	step, warmup := float64(stepCount), math.Ceil(config.Warmup*float64(config.Steps))
	switch {
	case step < warmup:
		return step / warmup
	case config.Schedule == "constant":
		return 1
	}
	return (1 + math.Cos(math.Pi*(step-warmup)/max(float64(config.Steps)-warmup, 1))) / 2
}

// AdamW is the optimizer and its state.
type AdamW struct {
	config         Config
	backend        engine.Backend
	params         []*nn.Param
	arena          *nn.Arena
	mean, variance engine.Tensor // sharded like the arena's gradient
	groupRanges    []groupRange
	stepCount      int
}

// A groupRange is a range of the arena with one learning rate and one weight decay.
type groupRange struct {
	elements                  engine.Range
	learningRate, weightDecay float64
}

// New makes the parameters in config's groups trainable until [AdamW.Free].
func New(b engine.Backend, config Config) *AdamW {
	a := &AdamW{config: config, backend: b}
	seen := map[*nn.Param]bool{} // a tied embedding may be listed twice
	size := 0
	for _, group := range config.Groups {
		for _, isMatrix := range []bool{true, false} {
			s := groupRange{elements: engine.Range{Start: size}, learningRate: group.LearningRate}
			if isMatrix {
				s.weightDecay = config.WeightDecay
			}
			for _, p := range group.Params {
				if !seen[p] && isMatrix == (len(p.Shape) > 1) {
					seen[p] = true
					a.params = append(a.params, p)
					size += p.Value.Len()
				}
			}
			s.elements.End = size
			a.groupRanges = append(a.groupRanges, s)
		}
	}
	a.arena = nn.NewShardedArena(b, a.params, config.Ranks, config.Collective)
	a.mean, a.variance = b.New(1, a.arena.ShardRange.Len()), b.New(1, a.arena.ShardRange.Len())
	return a
}

// Update applies the gradients and clears them. It returns their norm before clipping, which must
// be finite, and the first group's learning rate.
func (a *AdamW) Update() (norm, learningRate float64, err error) {
	config := a.config
	arena := a.arena
	sumSquares := a.backend.SumSquares(arena.Grads)
	if err := ranks.AllReduceSum(config.Ranks, &sumSquares); err != nil {
		return 0, 0, err
	}
	norm = math.Sqrt(sumSquares)
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return norm, 0, fmt.Errorf("the gradient's norm is %v", norm)
	}
	step := engine.AdamW{Step: a.stepCount + 1, Beta1: config.Beta1, Beta2: config.Beta2, Epsilon: config.Epsilon, GradScale: 1}
	if config.Clip > 0 {
		step.GradScale = min(1, config.Clip/(norm+1e-6))
	}
	factor := config.computeScheduleFactor(a.stepCount)
	return norm, config.Groups[0].LearningRate * factor, config.Ranks.RunInLockstep(func() error {
		values := arena.Values.View(arena.ShardRange.Start, 1, arena.ShardRange.Len())
		for _, s := range a.groupRanges {
			viewShard := func(shard engine.Tensor) engine.Tensor { return arena.ShardView(shard, s.elements) }
			step.LearningRate, step.WeightDecay = s.learningRate*factor, s.weightDecay
			a.backend.AdamW(step, viewShard(values), viewShard(arena.Grads), viewShard(a.mean), viewShard(a.variance))
		}
		arena.AllGather(arena.Values, values, engine.Range{End: arena.Values.Len()})
		a.stepCount++
		return nil
	})
}

// SetGradient sets the gradient of p, which no plan differentiates, to the sum of every rank's
// grad. All ranks call it in lockstep, once per update.
func (a *AdamW) SetGradient(p *nn.Param, grad []float32) {
	if p.Grad.Exists() {
		a.backend.Write(p.Grad, grad)
		return
	}
	staging := a.backend.New(1, len(grad))
	defer staging.Free()
	a.backend.Write(staging, grad)
	a.arena.ReduceGradient(p, staging)
}

// GradientBuffer returns the gradient's memory, which is zero between steps, for
// [nn.Plan.ReuseGradientBuffer]. It is absent with several ranks, which reduce into one another's
// shards.
func (a *AdamW) GradientBuffer() engine.Tensor {
	if a.config.Ranks.Size() > 1 {
		return engine.Tensor{}
	}
	return a.arena.Grads
}

// ZeroGrad clears the gradients.
func (a *AdamW) ZeroGrad() { a.backend.Clear(a.arena.Grads) }

// SetStepCount sets the number of completed steps.
func (a *AdamW) SetStepCount(steps int) { a.stepCount = steps }

// StepCount returns the number of steps that have updated the weights.
func (a *AdamW) StepCount() int { return a.stepCount }

// Free releases all but the parameters' values, which are frozen again.
func (a *AdamW) Free() {
	a.arena.Freeze()
	a.mean.Free()
	a.variance.Free()
}

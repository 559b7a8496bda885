// Package parttrain trains a decoder's part on the part's own objective, without the backbone.
package parttrain

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/plugins"
)

// A Trainer is the optimizer of a part whose plugin computes the gradients.
type Trainer struct {
	*optim.AdamW
	part  *core.Part
	ranks *ranks.Group
}

// New makes the parameters in c's groups, which are the part's, trainable until Close.
func New(part *core.Part, c optim.Config) *Trainer {
	return &Trainer{optim.New(part.Backend, c), part, c.Ranks}
}

// Shard returns the examples of a step that this rank trains on. Rank 0 gets all
// those of a task that is not divisible.
func (t *Trainer) Shard(exampleCount int) engine.Range {
	switch {
	case t.part.Divisible:
		return t.ranks.Shard(exampleCount)
	case t.ranks.IsRankZero():
		return engine.Range{End: exampleCount}
	}
	return engine.Range{}
}

// Step takes one optimizer step, and also returns the terms of the loss. Every rank
// passes all the images, and any latents of its shard.
func (t *Trainer) Step(examples plugins.Examples) (metrics core.StepMetrics, terms map[string]float64, err error) {
	if terms, err = t.computeGradients(examples); err != nil {
		return metrics, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(terms)) {
		metrics.Loss += terms[name]
	}
	if math.IsNaN(metrics.Loss) || math.IsInf(metrics.Loss, 0) {
		return metrics, nil, fmt.Errorf("the loss is %v", metrics.Loss)
	}
	err = t.ranks.RunInLockstep(func() error {
		for i, param := range t.part.Params {
			t.SetGradient(param, t.part.Buffers[i].Data)
		}
		return nil
	})
	if err != nil {
		return metrics, nil, err
	}
	if metrics.GradNorm, metrics.LearningRate, err = t.Update(); err != nil {
		return metrics, nil, err
	}
	return metrics, terms, t.part.PushWeights()
}

// computeGradients leaves this rank's gradients in the part's buffers, and returns the
// loss terms summed over all ranks.
func (t *Trainer) computeGradients(examples plugins.Examples) (localTerms map[string]float64, err error) {
	examples.Share = t.Shard(len(examples.Pictures))
	if examples.Share.Len() == 0 && !t.ranks.IsRankZero() {
		for _, buffer := range t.part.Buffers {
			clear(buffer.Data)
		}
	} else if localTerms, err = t.part.Task.Learn(examples); err == nil {
		err = t.part.PullGradients()
	}
	if err != nil {
		return nil, err
	}
	termsByRank, err := ranks.AllGather(t.ranks, localTerms)
	total := map[string]float64{}
	for _, terms := range termsByRank {
		for name, value := range terms {
			total[name] += value
		}
	}
	return total, err
}

// Close releases all but the trained weights.
func (t *Trainer) Close() { t.Free() }

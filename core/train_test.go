package core

import (
	"math"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/plugins"
)

var allFeeds = []plugins.Feed{plugins.FeedSelf, plugins.FeedTarget, plugins.FeedPlaceholder, plugins.FeedThrough}

func newTestTrainer(t *testing.T, m *Model, loss lossFunc, groups ...optim.ParamGroup) *Trainer {
	t.Helper()
	trainer, err := NewTrainer(m, loss, 0.5, optim.Config{
		Groups: groups, Steps: 100, Schedule: "cosine", WeightDecay: 0.1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-4, Clip: 1,
	})
	requireNoError(t, err)
	t.Cleanup(trainer.Close)
	return trainer
}

func readParams(m *Model, params []*nn.Param) (all []float32) {
	for _, p := range params {
		v := make([]float32, p.Value.Len())
		m.Backend.Read(v, p.Value)
		all = append(all, v...)
	}
	return all
}

// getMoments returns those of a trainer that is the only rank.
func getMoments(trainer *Trainer) (all []*nn.Param) {
	for _, m := range trainer.Moments() {
		all = append(all, &nn.Param{Name: m.Name, Value: m.Value})
	}
	return all
}

func trainSteps(t *testing.T, trainer *Trainer, steps int, batches ...[]plugins.Sequence) (last StepMetrics) {
	t.Helper()
	for range steps {
		var err error
		last, err = trainer.Step(batches)
		requireNoError(t, err)
	}
	return last
}

func TestAccumulationEqualsOneBatch(t *testing.T) {
	samples := newRandomSamples(8, allFeeds...)
	run := func(size int) (metrics, state, weights []float32) {
		m, params := newModel(t)
		trainer := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 1e-2})
		r := trainSteps(t, trainer, 3, slices.Collect(slices.Chunk(samples, size))...)
		return []float32{float32(r.TextLoss), float32(r.LatentLoss), float32(r.GradNorm), float32(r.TargetSpread)}, readParams(m, getMoments(trainer)), readParams(m, params)
	}
	metrics8, moments8, weights8 := run(8)
	metrics1, moments1, weights1 := run(1)
	if d := max(computeRelativeError(metrics1, metrics8), computeRelativeError(moments1, moments8), computeRelativeError(weights1, weights8)); !(d < 1e-5) {
		t.Errorf("8 batches of 1 differ from 1 of 8 by %g; losses, norm and spread are %v and %v", d, metrics1, metrics8)
	}
}

func TestTrainingLowersBothLosses(t *testing.T) {
	m, params := newModel(t)
	trainer, samples := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 1e-2}), newRandomSamples(4, allFeeds...)
	before, err := trainer.Validate([][]plugins.Sequence{samples})
	requireNoError(t, err)
	if first := trainSteps(t, trainer, 1, samples); first.Loss != before.Loss {
		t.Errorf("the first step's loss is %g, but validation gave %g", first.Loss, before.Loss)
	}
	if after := trainSteps(t, trainer, 99, samples); after.TextLoss > before.TextLoss/10 || after.LatentLoss > before.LatentLoss/2 {
		t.Errorf("training went from %+v to only %+v", before, after)
	}
}

// A self-fed latent is the hidden state that predicts it, in every span.
func TestSelfFedInputsArePredictions(t *testing.T) {
	m, params := newModel(t)
	var predicted []float32
	trainer := newTestTrainer(t, m, func(p, _ engine.Matrix) { predicted = slices.Clone(p.Data) }, optim.ParamGroup{Params: params, LearningRate: 1e-2})
	trainSteps(t, trainer, 1, newRandomSamples(8, plugins.FeedSelf))
	if fed := trainer.objective.batch.latents.Data; len(fed) != len(predicted) || !(computeRelativeError(fed, predicted) < 1e-5) {
		t.Errorf("the %d values fed differ from the %d predicted", len(fed), len(predicted))
	}
}

func TestOnlyParamGroupsAreTrained(t *testing.T) {
	m, params := newModel(t)
	projector, frozen := []*nn.Param{m.Projector.Weight, m.Projector.Bias}, []*nn.Param{m.Language.(*models.LanguageModel).Head}
	others := slices.DeleteFunc(params, func(p *nn.Param) bool { return slices.Contains(projector, p) })
	projectorBefore, othersBefore := readParams(m, projector), readParams(m, others)
	trainSteps(t, newTestTrainer(t, m, nil, optim.ParamGroup{Params: projector, LearningRate: 1e-2}, optim.ParamGroup{Params: frozen, LearningRate: 0}), 2, newRandomSamples(4, allFeeds...))
	if slices.Equal(readParams(m, projector), projectorBefore) || !slices.Equal(readParams(m, others), othersBefore) {
		t.Error("expected the projector to change, and nothing else")
	}
}

func TestResumeEqualsUninterruptedRun(t *testing.T) {
	samples := newRandomSamples(4, allFeeds...)
	m, params := newModel(t)
	first := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 1e-2})
	trainSteps(t, first, 2, samples)

	m2, params2 := newModel(t)
	second := newTestTrainer(t, m2, nil, optim.ParamGroup{Params: params2, LearningRate: 1e-2})
	saved := slices.Concat(params, getMoments(first))
	for i, p := range slices.Concat(params2, getMoments(second)) {
		m2.Backend.Write(p.Value, readParams(m, saved[i:i+1]))
	}
	second.SetStepCount(2)
	trainSteps(t, first, 2, samples)
	trainSteps(t, second, 2, samples)
	if !slices.Equal(readParams(m, params), readParams(m2, params2)) {
		t.Error("the resumed run's weights differ")
	}
}

// A parameter that a batch does not reach has a gradient of zero, and is updated
// like any other.
func TestTextOnlyBatchUpdatesTheSameParameters(t *testing.T) {
	m, params := newModel(t)
	trainer := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 1e-2})
	trainSteps(t, trainer, 1, newRandomSamples(8, allFeeds...))
	unreached := []*nn.Param{m.Projector.Weight, m.Projector.Bias}
	before := make([][]float32, len(params))
	for i := range params {
		before[i] = readParams(m, params[i:i+1])
	}
	means := slices.DeleteFunc(getMoments(trainer), func(p *nn.Param) bool {
		return p.Name != "mean."+unreached[0].Name && p.Name != "mean."+unreached[1].Name
	})
	expected := readParams(m, means)
	for i := range expected {
		expected[i] *= 0.9
	}
	trainSteps(t, trainer, 1, []plugins.Sequence{{&plugins.Text{IDs: []int32{4}}, &plugins.Text{IDs: []int32{5, 6}, Supervised: true}}})
	for i, p := range params {
		if slices.Equal(readParams(m, params[i:i+1]), before[i]) {
			t.Errorf("%s was not updated", p.Name)
		}
	}
	if d := computeRelativeError(readParams(m, means), expected); len(expected) == 0 || !(d < 1e-6) {
		t.Errorf("the projector's momentum is %g from what a zero gradient leaves", d)
	}
}

func TestFailedStepLeavesWeightsUnchanged(t *testing.T) {
	prompt, nan := &plugins.Text{IDs: []int32{4}}, engine.NewMatrix(1, targetSize)
	nan.Data[0] = float32(math.NaN())
	for expected, sample := range map[string]plugins.Sequence{
		"the loss is NaN":     {prompt, &plugins.Span{Steps: 1, Targets: nan}},
		"shape [1, 6]":        {prompt, &plugins.Span{Steps: 2, Targets: nan}},
		"token 12 is outside": {prompt, &plugins.Text{IDs: []int32{vocabSize}, Supervised: true}},
		"has no prompt":       {&plugins.Text{IDs: []int32{4}, Supervised: true}},
		"image features have": {&plugins.Picture{Features: nan}},
	} {
		m, params := newModel(t)
		trainer, before, good := newTestTrainer(t, m, nil, optim.ParamGroup{Params: params, LearningRate: 1e-2}), readParams(m, params), newRandomSamples(2, allFeeds...)
		if _, err := trainer.Step([][]plugins.Sequence{good, {sample}}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
		if !slices.Equal(readParams(m, params), before) {
			t.Errorf("%s: the weights changed", expected)
		}
		trainSteps(t, trainer, 1, good)
	}
}

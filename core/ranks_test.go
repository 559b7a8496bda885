package core

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/optim"
	"sketchlab/engine/ranks"
	"sketchlab/engine/ranks/rankstest"
	"sketchlab/plugins"
)

func newRankTrainer(t *testing.T, g *ranks.Group, m *Model, params []*nn.Param, loss plugins.Loss) *Trainer {
	t.Helper()
	collective, err := g.Connect(m.Backend)
	requireNoError(t, err)
	trainer, err := NewTrainer(m, loss, 0.5, optim.Config{
		Groups: []optim.ParamGroup{{Params: params[:5], LearningRate: 1e-2}, {Params: params[5:], LearningRate: 3e-3}},
		Steps:  100, WeightDecay: 0.1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-4, Clip: 1, Ranks: g, Collective: collective,
	})
	requireNoError(t, err)
	t.Cleanup(trainer.Close)
	return trainer
}

// splitUnevenly gives the last rank one sample and no sketch, and the first the rest, in
// several micro-batches. Any rank between them gets none.
func splitUnevenly(g *ranks.Group, samples []plugins.Sequence) (batches [][]plugins.Sequence) {
	if g.IsRankZero() {
		batches = slices.Collect(slices.Chunk(samples, 3))
	}
	if g.Rank() == g.Size()-1 {
		batches = append(batches, []plugins.Sequence{{&plugins.Text{IDs: []int32{4}}, &plugins.Text{IDs: []int32{5, 6}, Supervised: true}}})
	}
	return batches
}

func TestMultipleRanksEqualSingleRank(t *testing.T) {
	type setUp func() (*Model, []*nn.Param, []plugins.Sequence)
	with := func(change func(*Model, []*nn.Param) []*nn.Param) setUp {
		return func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params := newModel(t)
			return m, change(m, params), newRandomSamples(8, allFeeds...)
		}
	}
	for name, setUp := range map[string]setUp{
		"plain":      with(func(_ *Model, params []*nn.Param) []*nn.Param { return params }),
		"recomputed": with(func(m *Model, params []*nn.Param) []*nn.Param { m.Recompute = true; return params }),
		"tied": with(func(m *Model, params []*nn.Param) []*nn.Param {
			m.Language.(*models.LanguageModel).Head = m.Language.(*models.LanguageModel).Embeddings
			return params
		}),
		"with layer inputs": with(func(m *Model, params []*nn.Param) []*nn.Param { return append(params, addLayerInputs(m)...) }),
		"with a head": func() (*Model, []*nn.Param, []plugins.Sequence) {
			m, params, _ := newImageModel(t)
			return m, params, setTargets(newRandomSamples(4, plugins.FeedTarget), testGrid.Len(), testGrid)
		},
	} {
		var expected [3][]float32 // metrics, moments and weights
		for n := 1; n <= 3; n++ {
			got := make([][3][]float32, n)
			requireNoError(t, errors.Join(rankstest.Run(n, func(g *ranks.Group) error {
				m, params, samples := setUp()
				trainer, result := newRankTrainer(t, g, m, params, lossFunc(nil)), &got[g.Rank()]
				for step := range 4 {
					batches := splitUnevenly(g, samples)
					if step%2 == 1 {
						shard := g.Shard(len(samples))
						batches = [][]plugins.Sequence{samples[shard.Start:shard.End]}
					}
					r, err1 := trainer.Step(batches)
					v, err2 := trainer.Validate(batches)
					if err := errors.Join(err1, err2); err != nil {
						return err
					}
					result[0] = append(result[0], float32(r.TextLoss), float32(r.LatentLoss), float32(r.GradNorm), float32(r.TargetSpread), float32(v.Loss))
				}
				for _, moment := range trainer.Moments() {
					values := make([]float32, moment.Len())
					if err := errors.Join(moment.Read(values[:1], 0), moment.Read(values[1:], 1)); err != nil {
						return err
					}
					result[1] = append(result[1], values...)
				}
				result[2] = readParams(m, params)
				return nil
			})...))
			if n == 1 {
				expected = got[0]
			}
			for i, what := range []string{"metrics", "moments", "weights"} {
				if d := computeRelativeError(got[0][i], expected[i]); !(d < 1e-5) {
					t.Errorf("%s: the %s of %d ranks differ from those of one by %g", name, what, n, d)
				}
				if !slices.Equal(got[0][i], got[n-1][i]) {
					t.Errorf("%s: the first and the last of %d ranks have different %s", name, n, what)
				}
			}
		}
	}
}

// A rank holds a third of the state, and its plan allocates hardly more gradient
// than one tensor's, however many passes add to that.
func TestNoRankHoldsTheWholeGradient(t *testing.T) {
	samples := []plugins.Sequence{{&plugins.Text{IDs: []int32{4}}, &plugins.Span{Steps: 2, Feed: plugins.FeedThrough, Sketch: plugins.NoSketch}, &plugins.Text{IDs: []int32{5}, Supervised: true}}}
	var single int
	for _, n := range []int{1, 3} {
		requireNoError(t, errors.Join(rankstest.Run(n, func(g *ranks.Group) error {
			m, params := newModel(t)
			trainer := newRankTrainer(t, g, m, params, nil)
			if _, err := trainer.Step([][]plugins.Sequence{samples}); n == 1 || err != nil {
				trainer.activePlan.ReuseGradientBuffer(engine.Tensor{}) // as ranks cannot
				single = trainer.activePlan.WorkspaceBytes()
				return err
			}
			var all, maxSize, momentCount int
			for _, p := range params {
				all += p.Value.Len()
				maxSize = max(maxSize, p.Value.Len())
				if p.Grad.Exists() {
					t.Errorf("%s has a whole gradient", p.Name)
				}
			}
			for _, moment := range trainer.Moments() {
				momentCount += moment.Value.Len()
			}
			if extra := (trainer.activePlan.WorkspaceBytes() - single) / 4; momentCount > 2*(all/n+1) || extra > 2*maxSize {
				t.Errorf("of %d weights, a rank holds %d moments and allocates %d more elements than one single", all, momentCount, extra)
			}
			return nil
		})...))
	}
}

type failingLoss struct{}

func (failingLoss) Compare(_, _ engine.Matrix) (plugins.Comparison, error) {
	return plugins.Comparison{}, errors.New("the loss failed")
}

// The errors occur before the backward pass, during it, and after it.
func TestFailedStepOnOneRankLeavesAllWeightsUnchanged(t *testing.T) {
	prompt, nan := &plugins.Text{IDs: []int32{4}}, engine.NewMatrix(1, targetSize)
	nan.Data[0] = float32(math.NaN())
	for expected, sample := range map[string]plugins.Sequence{
		"has no prompt":       {&plugins.Text{IDs: []int32{4}, Supervised: true}},
		"token 12 is outside": {prompt, &plugins.Text{IDs: []int32{vocabSize}, Supervised: true}},
		"the loss failed":     {prompt, &plugins.Span{Steps: 1, Targets: engine.NewMatrix(1, targetSize)}},
		"the loss is NaN":     {prompt, &plugins.Span{Steps: 1, Targets: nan}},
	} {
		requireNoError(t, errors.Join(rankstest.Run(3, func(g *ranks.Group) error {
			m, params := newModel(t)
			var loss plugins.Loss = lossFunc(nil)
			good := [][]plugins.Sequence{newRandomSamples(2, plugins.FeedPlaceholder)}
			batches := good
			if g.Rank() == 1 {
				batches = append(batches, []plugins.Sequence{sample})
				if strings.HasSuffix(expected, "failed") {
					loss = failingLoss{}
				}
			}
			trainer, before := newRankTrainer(t, g, m, params, loss), readParams(m, params)
			err := g.RunOnAllRanks(func() error { _, err := trainer.Step(batches); return err })
			if err == nil || !strings.Contains(err.Error(), expected) || !slices.Equal(readParams(m, params), before) {
				return fmt.Errorf("got %w, expected an error with %q and the same weights", err, expected)
			}
			_, err = trainer.Step(good)
			return err
		})...))
	}
}

package core

import (
	"math/rand/v2"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/parallel"
	"sketchlab/engine/sampling"
	"sketchlab/plugins"
)

// A sampler selects tokens from hidden states.
type sampler struct {
	plan           *nn.Plan
	output         nn.Value
	hidden, logits engine.Matrix
	pending        []*stream // those that need a token
}

func newSampler(m *Model) (s *sampler, err error) {
	s = &sampler{hidden: engine.Matrix{Cols: m.Language.HiddenSize()}}
	g := nn.NewGraph()
	g.DecodeMode = true
	s.output = m.Language.Logits(g.Input(&s.hidden))
	s.plan, err = g.Compile(m.Backend, s.output)
	return s, err
}

// selectTokens sets each stream's token, to NoToken if it needs none.
func (s *sampler) selectTokens(streams []*stream, config sampling.Config) error {
	s.hidden.Reset()
	s.pending = s.pending[:0]
	for _, st := range streams {
		st.token = plugins.NoToken
		if st.needsToken() {
			s.hidden.Append(st.hidden)
			s.pending = append(s.pending, st)
		}
	}
	if err := s.plan.Run(); err != nil {
		return err
	}
	tokens, maxLogits := make([]int32, len(s.pending)), make([]float32, len(s.pending))
	s.plan.ArgMax(tokens, maxLogits, s.output)
	if config.Temperature != 0 {
		s.sampleTokens(tokens, config)
	}
	for i, st := range s.pending {
		if err := checkFinite("a logit", float64(maxLogits[i])); err != nil {
			return err
		}
		st.token = tokens[i]
	}
	return nil
}

// sampleTokens seeds each sample by the request and the token index, so the batch has no effect.
func (s *sampler) sampleTokens(tokens []int32, config sampling.Config) {
	s.plan.Read(&s.logits, s.output)
	parallel.For(len(s.pending), func(i int) {
		st := s.pending[i]
		uniform := rand.New(rand.NewPCG(st.request.Seed, uint64(len(st.response.Tokens)))).Float64()
		tokens[i] = config.Sample(s.logits.Row(i), uniform)
	})
}

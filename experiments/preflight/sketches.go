package preflight

import (
	"context"
	"errors"
	"fmt"

	"sketchlab/engine/picture"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/featurecache"
	"sketchlab/plugins"
)

// probeEncoders encodes one sketch for each untrained stage, to detect early an encoder that
// has fewer features than the decoder has tokens.
func (c *Checker) probeEncoders(ctx context.Context, jobs []*plan.Job, runDir *rundir.Reader) error {
	isProbed := map[string]bool{}
	for _, job := range jobs {
		for _, s := range job.Stages {
			if !s.Targets.UsesEncoder() || runDir.IsTrained(s.ID) {
				continue
			}
			key := identity.Hash(s.Targets.Encoder.Fingerprint, s.Targets.Targets.Tokens, s.Corpus.Train.Fingerprint())
			if isProbed[key] {
				continue
			}
			isProbed[key] = true
			if err := c.probeEncoder(ctx, s); err != nil {
				return fmt.Errorf("%s: %w", job.Row.Name, err)
			}
		}
	}
	return nil
}

func (c *Checker) probeEncoder(ctx context.Context, s plan.Stage) error {
	encoder := c.Collators.Models.NewLazyEncoder(ctx, s.Settings.Encoder)
	defer encoder.Close()
	source, err := c.Collators.Features.OpenPooled(encoder, s.Targets)
	if err != nil {
		return err
	}
	_, err = features.SampleSketches(ctx, source, c.Collators.NewReader(s.Corpus), 1)
	if tooFew, ok := errors.AsType[*featurecache.TooFewFeaturesError](err); ok {
		problem := fmt.Sprintf("must be at most %d, the number of features of encoder %s, not %d", tooFew.Features, s.Encoder.Info.Name, tooFew.Tokens)
		return s.Settings.Decoder.LocateError(&plugins.OptionError{Option: "tokens", Problem: problem})
	}
	return err
}

// hasConstantSketches reports whether a stage with a latent loss repeats one image as every sketch.
func hasConstantSketches(stages []plan.Stage) (bool, error) {
	for _, s := range stages {
		if !s.Targets.Exists() {
			continue
		}
		distinct := map[picture.Key]bool{}
		sketchCount := 0
		for row := 0; row < s.Corpus.Train.Len() && len(distinct) < 2; row++ {
			sample, err := s.Corpus.Train.At(row)
			if err != nil {
				return false, err
			}
			for _, sketch := range sample.Sketches {
				distinct[sketch.Key()] = true
				sketchCount++
			}
		}
		if len(distinct) == 1 && sketchCount > 1 {
			return true, nil
		}
	}
	return false, nil
}

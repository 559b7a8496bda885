// Package eval decodes a job's benchmarks, with and without interventions, and scores the
// stored predictions.
package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sketchlab/engine/ranks"
	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/events"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/pipeline"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/score"
)

// A Runner evaluates jobs. It is safe for concurrent use on one rank.
type Runner struct {
	Models     *model.Loader
	Features   *features.Cache
	References *config.References // for redacting the errors that predictions store
	Ranks      *ranks.Group
	Events     events.Sink
}

// Evaluate decodes and scores what runDir lacks of some evals of a trained job.
func (r *Runner) Evaluate(ctx context.Context, runDir *rundir.Writer, job *plan.Job, evals []plan.Eval) error {
	s := &Session{Runner: r, RunDir: &runDir.Reader, Job: job}
	defer s.Close()
	for _, e := range evals {
		isDecoded, err := ranks.Broadcast(r.Ranks, func() (bool, error) { return runDir.IsDecoded(e.DecodingID), storeItems(ctx, runDir, e) })
		if err == nil && !isDecoded {
			if err := s.LoadModel(ctx); err != nil {
				return err
			}
			err = r.decodeItems(ctx, runDir, s, e)
		}
		if err == nil && r.Ranks.IsRankZero() && !runDir.IsScored(e.ScoringID) {
			err = scoreEval(runDir, e, job.Decoder.RendersSketches())
		}
		if err != nil {
			return fmt.Errorf("eval %s: %w", e.Settings.Name, err)
		}
	}
	return nil
}

// decodeItems stores a prediction for each item that has none yet.
func (r *Runner) decodeItems(ctx context.Context, runDir *rundir.Writer, s *Session, e plan.Eval) error {
	predictor, err := s.NewPredictor(ctx, e)
	if err != nil {
		return err
	}
	var writer *rundir.PredictionWriter // on rank 0
	if r.Ranks.IsRankZero() {
		if writer, err = runDir.OpenPredictions(e.DecodingID); err != nil {
			return err
		}
		defer writer.Close()
	}
	pending, err := ranks.Broadcast(r.Ranks, func() ([]int, error) {
		return slices.DeleteFunc(data.ListIndices(0, e.Items.Len()), writer.Has), nil
	})
	if err != nil {
		return err
	}
	label := s.Job.Name + ": " + e.Label()
	progress := r.Events.Start(label, int64(e.Items.Len()))
	defer progress.Done()
	doneCount := int64(e.Items.Len() - len(pending))
	progress.Set(doneCount, "")
	err = pipeline.GatherStream(ctx, r.Ranks, func(ctx context.Context, send func(rundir.Prediction) error) error {
		if s.Job.Hosted != nil {
			return predictHosted(ctx, predictor, r.Ranks, pending, send)
		}
		// Adjacent items tend to have similar lengths, so striding balances the ranks.
		return predictor.Predict(ctx, takeStrided(pending, r.Ranks.Rank(), r.Ranks.Size()), send)
	}, func(p rundir.Prediction) error {
		if p.Error != "" {
			p.Error = r.References.RedactText(p.Error) // it may name the path of an image
		}
		if p.Error != "" && e.Intervention == nil {
			r.Events.Logf("%s: item %s counts as unanswered: %s", label, p.ID, p.Error)
		}
		doneCount++
		progress.Set(doneCount, "")
		return writer.Add(p)
	})
	if err != nil {
		return err
	}
	return r.Ranks.RunOnRankZero(writer.Finish)
}

// takeStrided returns indices[start], indices[start+stride] and so on.
func takeStrided(indices []int, start, stride int) (taken []int) {
	for i := start; i < len(indices); i += stride {
		taken = append(taken, indices[i])
	}
	return taken
}

func storeItems(ctx context.Context, runDir *rundir.Writer, e plan.Eval) error {
	return runDir.StoreItems(e.ItemsID, e.Items.Len(), func(i int) (rundir.Item, error) {
		item, err := e.Items.At(i)
		stored := rundir.Item{ID: item.ID, Prompt: item.Prompt, Reference: formatReference(item.Reference), Images: item.Images, Sketches: item.Sketches}
		return stored, errors.Join(err, ctx.Err())
	})
}

// formatReference returns the correct answer as the report shows it.
func formatReference(reference score.Reference) string {
	for i, option := range reference.Options {
		if slices.Equal(reference.Answers, []string{score.FormatOptionLetter(i)}) {
			return score.FormatOptionLetter(i) + ". " + option
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(reference.Answers))), " / ")
}

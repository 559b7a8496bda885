package eval

import (
	"context"

	"sketchlab/engine"
	"sketchlab/experiments/features"
	"sketchlab/experiments/intervention"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/dataset"
)

// A Session holds what the evals of one job have in common: its model and its targets.
type Session struct {
	Runner *Runner
	RunDir *rundir.Reader
	Job    *plan.Job
	Model  *model.Model // nil until it is loaded, and if a hosted model answers alone

	targets *features.Targets // nil until an intervention needs them
}

// LoadModel loads the job's trained model, unless it is loaded or the job has none.
func (s *Session) LoadModel(ctx context.Context) error {
	if s.Model != nil || !s.Job.HasLocalModel() {
		return nil
	}
	source, err := s.Job.GetSourceAfter(s.RunDir, len(s.Job.Stages))
	if err != nil {
		return err
	}
	s.Model, err = s.Runner.Models.Load(ctx, source, model.Options{Decoder: s.Job.Row.Decoder, Seed: s.Job.Seed})
	return err
}

// Close frees the model.
func (s *Session) Close() {
	if s.Model != nil {
		s.Model.Close()
	}
}

// NewPredictor returns the predictor for an eval. The model must be loaded and, for an
// intervention, the baseline must be decoded.
func (s *Session) NewPredictor(ctx context.Context, e plan.Eval) (p *Predictor, err error) {
	p = &Predictor{job: s.Job, eval: e, model: s.Model}
	if s.Model != nil {
		if p.vision, err = s.Runner.Features.OpenVision(s.Model, e.Settings.ImageTokens); err != nil {
			return nil, err
		}
	}
	if e.Intervention == nil {
		return p, nil
	}
	if p.baseline, err = readPredictions(s.RunDir, e.BaselineID, e.Items.Len()); err != nil {
		return nil, err
	}
	if e.Intervention.NeedsTargets && s.targets == nil {
		if s.targets, err = s.Runner.Features.OpenTargets(ctx, s.Model, s.Job.EvalTargets, nil, s.Job.Seed); err != nil {
			return nil, err
		}
	}
	p.isAffected = e.Intervention.NewSelector(p.baseline)
	p.modify, err = e.Intervention.NewModifier(intervention.Inputs{
		Baseline:    p.baseline,
		ReadLatents: func(span rundir.Span) (engine.Matrix, error) { return s.RunDir.ReadLatents(e.BaselineID, span) },
		GetTargets:  s.projectTargets,
	})
	return p, err
}

// projectTargets returns the targets of an item's sketches, as the language model reads them.
func (s *Session) projectTargets(ctx context.Context, item dataset.Item) ([]engine.Matrix, error) {
	spans, err := s.targets.Get(ctx, features.NewImageList(item.ID, item.Sketches...))
	for i := 0; err == nil && i < len(spans); i++ {
		spans[i], err = s.Model.Core.ProjectTargets(spans[i])
	}
	return spans, err
}

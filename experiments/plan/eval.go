package plan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/intervention"
	"sketchlab/experiments/pluginid"
	"sketchlab/internal/dataset"
	"sketchlab/internal/hosted"
	"sketchlab/internal/synthetic"
	"sketchlab/plugins"
)

// planEval adds an eval to a job: its baseline, and then each intervention that applies.
func (p *Planner) planEval(ctx context.Context, job *Job, settings config.Eval, weightsID string) error {
	baseline, err := p.planBaseline(ctx, job, settings, weightsID)
	if err != nil {
		return err
	}
	job.addEval(baseline)
	if len(job.Decoder.Method.Triggers) == 0 || job.Hosted != nil {
		return nil
	}
	for _, name := range settings.Interventions {
		e := baseline
		e.DecodingID = identity.Hash(baseline.DecodingID, name)
		if e.Intervention, err = intervention.Find(name); err != nil {
			return err
		}
		applies := true
		if e.Intervention.NeedsTargets {
			if applies, err = p.planEvalTargets(ctx, job, e); err != nil {
				return err
			}
		}
		if applies {
			job.addEval(e)
		}
	}
	return nil
}

func (j *Job) addEval(e Eval) {
	e.ScoringID = identity.Hash(e.DecodingID, e.DescribeScorer())
	j.Evals = append(j.Evals, e)
}

func (p *Planner) planBaseline(ctx context.Context, job *Job, settings config.Eval, weightsID string) (e Eval, err error) {
	if e.Items, err = p.Data.OpenBenchmark(ctx, settings); err != nil {
		return e, err
	}
	settings.Rule = cmp.Or(settings.Rule, e.Items.Rule())
	e.Settings = settings
	e.ItemsID = identity.Hash("items", e.Items.Fingerprint())
	if job.HasLocalModel() {
		e.DecodingID = identity.Hash("decoding", job.addDecodingSeed(weightsID, settings), job.Decoder.Fingerprint, e.ItemsID,
			settings.PromptTemplate, settings.ImageTokens, settings.MaxTokens, settings.Sampling)
	}
	if job.Hosted != nil {
		if e.Dialogue, err = synthetic.FindDialogue(settings.Rule); err != nil {
			return e, err
		}
		e.DecodingID = identity.Hash("hosted", e.Dialogue.Version(), job.getHostedSettings(), e.ItemsID, e.DecodingID)
	}
	e.BaselineID = e.DecodingID
	return e, nil
}

// planEvalTargets sets job.EvalTargets for an intervention that needs targets, and reports
// whether the job and the benchmark can supply them.
func (p *Planner) planEvalTargets(ctx context.Context, job *Job, e Eval) (bool, error) {
	spec := &job.EvalTargets
	if job.Decoder.Method.Targets.Tokens == 0 {
		return false, nil
	}
	hasSketches, err := p.hasSketches.Get(e.ItemsID, func() (bool, error) { return containsSketch(e.Items) })
	if err != nil {
		return false, err
	}
	spec.Targets = job.Decoder.Method.Targets
	for _, s := range job.Stages {
		if s.Targets.UsesEncoder() {
			spec.Encoder = s.Targets.Encoder
		}
	}
	name := e.Intervention.Name
	switch stored := job.Source.Metadata; {
	case !hasSketches:
		job.notes = append(job.notes, fmt.Sprintf("no %s on %s, which has no sketches", name, e.Settings.Name))
	case !spec.UsesEncoder() || spec.Encoder.Plugin.Exists():
		return true, nil
	case stored.Encoder.Exists():
		encoder, err := p.Trust.ResolveStoredPlugin(ctx, plugins.KindEncoder, stored.Encoder)
		if err != nil {
			return false, fmt.Errorf("%s: model.source: %w", name, err)
		}
		spec.Encoder, _, err = p.planEncoder(ctx, encoder)
		if err == nil && spec.Encoder.Fingerprint != stored.EncoderFingerprint {
			err = fmt.Errorf("%s: the encoder has changed since the model was trained", name)
		}
		return true, err
	default:
		job.notes = append(job.notes, fmt.Sprintf("no %s on %s, as the model came without its projector", name, e.Settings.Name))
	}
	return false, nil
}

func containsSketch(items dataset.Items) (bool, error) {
	for i := range items.Len() {
		if item, err := items.At(i); err != nil || len(item.Sketches) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// newHostedClient validates the hosted settings. It sends no request.
func newHostedClient(h config.Hosted, decoder pluginid.Profile) (*hosted.Client, error) {
	if h.Sketches && !decoder.RendersSketches() {
		return nil, fmt.Errorf("hosted.sketches: decoder %s renders no images", decoder.Info.Name)
	}
	client, err := hosted.NewClient(hosted.Config{
		URL: h.URL, Model: h.Model, KeyVariable: h.KeyVariable, Reasoning: h.Reasoning, MaxTokens: h.MaxTokens,
		Timeout: time.Duration(h.Timeout * float64(time.Second)), Attempts: h.Attempts,
	})
	if err != nil {
		return nil, fmt.Errorf("hosted: %w", err)
	}
	return client, nil
}

// getHostedSettings returns the settings that affect the hosted model's responses.
func (j *Job) getHostedSettings() config.Hosted {
	h := j.Row.Hosted
	h.Connection = config.Connection{}
	return h
}
